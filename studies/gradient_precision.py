"""How far the kernels' gradients stray over a whole signal, and how much of that is the filter's own sensitivity."""

import itertools
from dataclasses import replace

import torch
from torch.utils.checkpoint import checkpoint

from relrir_torch.device import resolve_device
from relrir_torch.identify import Ipnlms, IpnlmsState, ipnlms, npm_db
from relrir_torch.pair import MicPair
from studies.context import SIGNALS, BySize, Context, Figures
from studies.step_sizes import SHORTENED, opening, simulated

N_ROWS = BySize(published=16, tiny=2)
N_REFERENCE_ROWS = BySize(published=2, tiny=1)  # The reference takes minutes for these.
ALPHAS = {"nlms": -1.0, "paper": 0.0, "proportionate": 0.9}
TOLERANCE = 1e-3
_REFERENCE_CHUNK_SAMPLES = 500  # Autograd keeps this many samples of the reference at once, not 50 GB a row.
_CPU = torch.device("cpu")


def _gradients(
    pair: MicPair,
    truth: torch.Tensor,
    alpha: float,
    state: IpnlmsState,
    device: torch.device = _CPU,
    dtype: torch.dtype = torch.float64,
    backend: str = "auto",
) -> list[torch.Tensor]:
    """The NPM's gradients in both signals, α, and the paper's two step sizes, from where `state` stopped.

    Each has the shape (batch, values), and is float64 on the CPU.
    """
    (batch, n_taps), done = truth.shape, int(state.n_seen[0])
    starts, sizes = zip(*Ipnlms().schedule(pair.sample_rate_hz), strict=True)
    inputs = pair.near[:, done:], pair.far[:, done:], torch.full((batch, 1), alpha), torch.tensor([sizes] * batch)
    near, far, alphas, steps = leaves = [each.to(device, dtype, copy=True).requires_grad_() for each in inputs]
    stages = list(zip(starts, steps.T, strict=True))
    state = replace(state, taps=state.taps.to(dtype), history=state.history.to(dtype)).to(device)

    def advance(x: torch.Tensor, y: torch.Tensor, before: IpnlmsState) -> IpnlmsState:
        return ipnlms(x, y, n_taps=n_taps, step_size=stages, alpha=alphas[:, 0], state=before, backend=backend).state

    if backend == "reference":
        for chunk in zip(*(each.split(_REFERENCE_CHUNK_SAMPLES, -1) for each in (near, far)), strict=True):
            state = checkpoint(advance, *chunk, state, use_reentrant=False)
    else:
        state = advance(near, far, state)
    loss = npm_db(truth.to(device), state.taps).sum()
    return [each.to(_CPU, torch.float64) for each in torch.autograd.grad(loss, leaves)]


def _errors(found: list[torch.Tensor], wanted: list[torch.Tensor]) -> torch.Tensor:
    """The largest relative error among each row's gradients, shape (batch,). An overflow counts as infinite."""
    errors = [(got - want).norm(dim=-1) / want.norm(dim=-1) for got, want in zip(found, wanted, strict=True)]
    return torch.stack(errors).nan_to_num(torch.inf, torch.inf).amax(0)


def _summary(errors: torch.Tensor) -> Figures:
    return {
        "median_error": errors.nan_to_num().median().item(),
        "n_within_tolerance": int((errors < TOLERANCE).sum()),
        "n_overflowed": int(errors.isinf().sum()),
    }


def _against_float64(pair: MicPair, truth: torch.Tensor, alpha: float, state: IpnlmsState) -> Figures:
    """The float32 kernel, and float64 on a far signal that is disturbed by float32's rounding."""
    exact = _gradients(pair, truth, alpha, state)
    shares = torch.rand(pair.far.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) - 0.5
    disturbed = replace(pair, far=pair.far * (1 + torch.finfo(torch.float32).eps * shares))
    found = {
        "float32": _gradients(pair, truth, alpha, state, resolve_device("auto"), torch.float32),
        "float64_disturbed": _gradients(disturbed, truth, alpha, state),
    }
    return {name: _summary(_errors(each, exact)) for name, each in found.items()}


def _small_room(context: Context, played: str, n_rows: int) -> tuple[MicPair, torch.Tensor]:
    return simulated(context.dataset(f"room=small {played} {context.sized(SHORTENED)}").recipe, range(n_rows), _CPU)


def gradient_reference(context: Context) -> Figures:
    """The float64 kernel against autograd through the reference, from zero taps, with the paper's settings."""
    figures: Figures = {}
    for signal, played in SIGNALS.items():
        pair, truth = _small_room(context, played, context.sized(N_REFERENCE_ROWS))
        case = pair, truth, Ipnlms.alpha, IpnlmsState.from_taps(torch.zeros_like(truth))
        figures[signal] = {"errors": _errors(_gradients(*case), _gradients(*case, backend="reference")).tolist()}
    return figures


def gradient_precision(context: Context) -> Figures:
    """This machine's fastest float32 kernel against the float64 one, with the paper's schedule."""
    n_rows = context.sized(N_ROWS)
    figures: Figures = {"n_rows": n_rows, "tolerance": TOLERANCE, "alphas": ALPHAS}
    for signal, played in SIGNALS.items():
        pair, truth = _small_room(context, played, n_rows)
        figures[signal] = {}
        for (name, alpha), start in itertools.product(ALPHAS.items(), ("from_zero", "after_opening")):
            state = IpnlmsState.from_taps(torch.zeros_like(truth))
            if start == "after_opening":
                state = opening(pair, truth.shape[-1], Ipnlms.step_size, alpha)
            figures[signal].setdefault(name, {})[start] = _against_float64(pair, truth, alpha, state)
    return figures
