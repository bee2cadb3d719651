"""The public IPNLMS call: checks, state, and cutting the signal into blocks for a backend."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import repeat

import torch
from torch.compiler import is_exporting

from relrir_torch.dsp import excerpt
from relrir_torch.errors import require
from relrir_torch.identify.adaptive.backends import Backend, choose_backend, load_backend
from relrir_torch.identify.adaptive.block import Block
from relrir_torch.identify.adaptive.opening import NOT_BEGUN, adapt_after_opening, opening_end
from relrir_torch.identify.adaptive.reference import adapt_in_graph
from relrir_torch.identify.adaptive.schedule import (
    PerRow,
    Schedule,
    StepSize,
    check_step_size,
    is_per_sample,
    per_row,
    per_sample,
)
from relrir_torch.pair import check_finite, check_signals
from relrir_torch.tracing import require_all

MAX_TAPS = 2**20  # This is over a minute at 16 kHz, so a longer filter is taken for a mistake.
# The automatic δ is this share of the highest near power so far. It keeps the steps small in pauses.
_DELTA_PER_POWER = 0.01
# That power counts as at least this share of the far signal's. Until the near microphone has heard anything,
# only the far one says how small "silent" is.
_FAR_POWER_SHARE = 0.01
# A block has about this many tap updates. They take some tenths of a second, so Ctrl-C and progress bars respond.
_BLOCK_UPDATES = {"numba": 4e9, "triton": 2e12, "reference": 1e8}
_MIN_BLOCK_SAMPLES = 1024  # A shorter block would spend much of its time being set up.
_MAX_BLOCK_SAMPLES = 32768  # This bounds the memory of the values that a block holds for each sample.


@dataclass(frozen=True)
class IpnlmsState:
    """All that a run needs in order to continue.

    Attributes:
        taps: Shape (batch, n_taps).
        history: The last n_taps - 1 near samples, oldest first, shape (batch, n_taps - 1).
        n_seen: Samples so far, which place each row in the schedule, shape (batch,).
        peak_energy: The largest ‖x(n)‖² so far, float64, shape (batch,).
        far_energy: Σy² so far, float64, shape (batch,).
        opening_end: The value of `n_seen` from which gradients pass by default, shape (batch,); see `opening`.
            Unless it is given, only the filters whose taps are all zero have an opening.
    """

    taps: torch.Tensor
    history: torch.Tensor
    n_seen: torch.Tensor
    peak_energy: torch.Tensor
    far_energy: torch.Tensor
    opening_end: torch.Tensor = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.opening_end is None:
            object.__setattr__(self, "opening_end", NOT_BEGUN * ~self.taps.any(-1))

    @classmethod
    def from_taps(cls, taps: torch.Tensor) -> "IpnlmsState":
        """The state of filters that start from `taps` (batch, n_taps) and have heard nothing."""
        zeros = taps.new_zeros(len(taps), dtype=torch.float64)
        return cls(taps, torch.zeros_like(taps[:, 1:]), zeros.long(), zeros, zeros)

    def to(self, device: torch.device | str) -> "IpnlmsState":
        """The same state on another device."""
        return IpnlmsState(*(getattr(self, field.name).to(device) for field in fields(self)))

    def detach(self) -> "IpnlmsState":
        """The same state, through which no gradient reaches the earlier calls."""
        return IpnlmsState(*(getattr(self, field.name).detach() for field in fields(self)))


@dataclass(frozen=True)
class IpnlmsResult:
    """What `ipnlms` returns.

    Attributes:
        taps: The filters after the last sample, shape (batch, n_taps).
        error: Eq. (6)'s error signal, zero in padding, shape (batch, time).
        state: Pass it to the next call to go on from here.
    """

    taps: torch.Tensor
    error: torch.Tensor
    state: IpnlmsState


def ipnlms(
    near: torch.Tensor,
    far: torch.Tensor,
    *,
    n_taps: int,
    step_size: StepSize = 0.3,
    alpha: PerRow = 0.0,
    delta: PerRow | None = None,
    eps: float = 1e-6,
    state: IpnlmsState | None = None,
    backend: str = "auto",
    n_valid: torch.Tensor | Sequence[int] | None = None,
    progress: Callable[[int], object] | None = None,
    exact_gradient: bool = False,
) -> IpnlmsResult:
    """Estimate the filters that turn `near` into `far`, sample by sample.

    This is the algorithm of Benesty and Gay (2002), which the paper gives as Eq. (6)-(9).

    On every backend, gradients pass from the taps, the error and the new state to `near`, `far`, `step_size`,
    `alpha`, `delta` and `state`. They leave out the filter's chaotic opening, which is the first half filter length
    of sound, as if its state were detached there. Only the reference gives second derivatives.

    Args:
        near: The paper's x, float32 or float64, shape (batch, time).
        far: The paper's y, likewise.
        n_taps: Filter length L, at most `MAX_TAPS`.
        step_size: μ in [0, 2): a number, one per row, or a schedule of (first sample, either of
            those) such as the paper's `[(0, 0.3), (72_000, 0.1)]`. A tensor of shape (batch, time)
            or (1, time) gives one for each sample of this call.
        alpha: α in [-1, 1), a number or one per row. -1 is NLMS.
        delta: Eq. (7)'s δ: a number, one per row, or one per sample. None makes it 1% of the highest
            near power that any L consecutive samples have had so far, so it scales with the level and
            holds through pauses. It is never below 0.01% of the far signal's mean power, which covers
            a silent opening.
        eps: Eq. (9)'s ε.
        state: Continue from an earlier result's state, which is left untouched.
        backend: "numba", "triton", "reference", or "auto" for the fastest that fits the tensors.
        n_valid: Samples in each row, shape (batch,). What follows them is ignored.
        progress: Called after each block with the number of samples in it.
        exact_gradient: Differentiate through the opening too. It changes no result.

    Raises:
        InputError: Bad shapes or settings, NaN samples, or a backend that cannot run.
    """
    check_signals(near, far)
    batch, n_samples = near.shape
    require(
        isinstance(n_taps, int) and 1 <= n_taps <= MAX_TAPS,
        f"n_taps must be a whole number from 1 to {MAX_TAPS}, got {n_taps}",
    )
    require(0 < eps < math.inf, f"eps must be positive, got {eps}")
    steps = per_sample("step_size", step_size, near) if is_per_sample(step_size) else Schedule.parse(step_size, near)
    deltas = None if delta is None else per_sample("delta", delta, near)
    alphas = per_row("alpha", alpha, near)
    # At α = 1 every gain is proportional to its tap, so taps that start at zero stay there.
    require_all((alphas >= -1) & (alphas < 1), f"alpha must be at least -1 and below 1, got {alpha}")
    lengths = torch.as_tensor([n_samples] * batch if n_valid is None else n_valid, device=near.device).long()
    wrong_lengths = f"n_valid must hold {batch} lengths from 0 to {n_samples}"
    require(lengths.shape == (batch,), wrong_lengths)
    require_all((lengths >= 0) & (lengths <= n_samples), wrong_lengths)
    if n_valid is not None:
        valid = torch.arange(n_samples, device=near.device) < lengths[:, None]
        near, far = near.where(valid, 0.0), far.where(valid, 0.0)
        steps = steps if isinstance(steps, Schedule) else steps.where(valid, 0.0)
        deltas = None if deltas is None else deltas.where(valid, 0.0)
    check_finite(near=near, far=far)
    if not isinstance(steps, Schedule):
        check_step_size(steps)
    if deltas is not None:
        require_all((deltas >= 0) & (deltas < math.inf), f"delta must be None or at least 0, got {delta}")
    state = state or IpnlmsState.from_taps(near.new_zeros(batch, n_taps))
    found = (tuple(state.taps.shape), state.taps.dtype, state.taps.device)
    wanted = ((batch, n_taps), near.dtype, near.device)
    require(found == wanted, f"state holds taps of {found}, but this call needs {wanted}")
    if is_exporting():  # No kernel can be exported.
        state, error = _advance(adapt_in_graph, state, near, far, lengths, steps, alphas, deltas, eps, True)
        return IpnlmsResult(state.taps, error, state)

    inputs = near, far, steps.sizes if isinstance(steps, Schedule) else steps, deltas, alphas, state.taps, state.history
    wants_gradient = torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in inputs)
    name = choose_backend(backend, near.device, near.dtype, n_taps)
    adapt = load_backend(name)
    block_samples = min(max(int(_BLOCK_UPDATES[name] / max(batch * n_taps, 1)), _MIN_BLOCK_SAMPLES), _MAX_BLOCK_SAMPLES)

    # The signals are split and joined once. Each slice or assignment would get a gradient as long as the whole.
    pieces = (
        each.split(block_samples, -1) if isinstance(each, torch.Tensor) else repeat(each)
        for each in (near, far, steps, deltas)
    )
    starts, errors = range(0, n_samples if batch else 0, block_samples), []
    for start, near_piece, far_piece, step_piece, delta_piece in zip(starts, *pieces, strict=False):
        counts = (lengths - start).clamp(0, far_piece.shape[-1])
        settings = step_piece, alphas, delta_piece, eps, exact_gradient
        state, error = _advance(adapt, state, near_piece, far_piece, counts, *settings)
        errors.append(error)
        # Reading this back also waits for the GPU, which keeps the launch queue one block deep.
        require(state.taps.sum().isfinite(), "the filter overflowed: raise delta, or leave it as None")
        if progress:
            progress(far_piece.shape[-1])
    if wants_gradient and not exact_gradient:
        _warn_of_rows_without_gradient(state, lengths)
    return IpnlmsResult(state.taps.clone(), torch.cat(errors, -1) if errors else torch.zeros_like(far), state)


def _warn_of_rows_without_gradient(state: IpnlmsState, lengths: torch.Tensor) -> None:
    """This is no error, because such a call may be the first chunk of a longer signal."""
    if ((state.n_seen <= state.opening_end) & (lengths > 0)).any():
        warnings.warn(
            "this call of ipnlms is too short to have a gradient: a row ends within the filter's opening, its first "
            f"{state.taps.shape[-1] // 2} samples of sound, which gradients leave out. Use a longer signal, or "
            "exact_gradient=True. If more chunks follow, nothing is wrong.",
            stacklevel=3,
        )


def _advance(
    adapt: Backend,
    state: IpnlmsState,
    near: torch.Tensor,
    far: torch.Tensor,
    n_valid: torch.Tensor,
    step_size: Schedule | torch.Tensor,
    alpha: torch.Tensor,
    delta: torch.Tensor | None,
    eps: float,
    exact_gradient: bool,
) -> tuple[IpnlmsState, torch.Tensor]:
    """Run one block. Returns the new state and the block's error signal."""
    n_taps = state.taps.shape[-1]
    offsets = torch.arange(near.shape[-1], device=near.device)
    valid = offsets < n_valid[:, None]
    if isinstance(step_size, Schedule):
        step_size = step_size.at(state.n_seen[:, None] + offsets)
    step_size = step_size * valid

    end = state.opening_end.minimum(opening_end(state.history, near, far, step_size, state.n_seen))
    in_opening = offsets < (end - state.n_seen)[:, None]
    if not exact_gradient:
        near, far = (each.detach().where(in_opening, each) if each.requires_grad else each for each in (near, far))
    extended = torch.cat([state.history, near], -1)

    # Only the running sums need float64: a window's energy is the difference of two large ones.
    running = torch.nn.functional.pad(extended, (1, 0)).double().square().cumsum(-1)
    energy = (running[:, n_taps:] - running[:, :-n_taps]).to(near.dtype).clamp_min(0) * valid
    peak_energy = energy.cummax(-1).values.maximum(state.peak_energy[:, None].to(near.dtype))
    far_energy = far.square().cumsum(-1, dtype=torch.float64) + state.far_energy[:, None]
    if delta is None:
        n_heard = (state.n_seen[:, None] + 1).to(near.dtype) + offsets
        near_power, far_power = peak_energy / n_heard.clamp_max(n_taps), far_energy.to(near.dtype) / n_heard
        delta = _DELTA_PER_POWER * near_power.maximum(_FAR_POWER_SHARE * far_power)

    block = Block(state.taps, extended, far, step_size, delta, energy, alpha, float(eps), state.n_seen, n_valid)
    leaves_out_opening = block.needs_gradient() and not exact_gradient
    taps, error = adapt_after_opening(adapt, block, in_opening) if leaves_out_opening else adapt(block)
    history = excerpt(extended, n_valid, n_taps - 1)
    levels = peak_energy[:, -1].to(torch.float64, copy=True), far_energy[:, -1].clone()
    return IpnlmsState(taps, history, state.n_seen + n_valid, *levels, end), error * valid
