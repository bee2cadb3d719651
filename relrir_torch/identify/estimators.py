"""Every way to estimate a relative response, with its settings, behind one call."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, NamedTuple, Self

import torch

from relrir_torch.device import resolve_device
from relrir_torch.dsp import delay
from relrir_torch.errors import InputError, require
from relrir_torch.identify.adaptive.backends import choose_backend, choose_device
from relrir_torch.identify.adaptive.dispatch import MAX_TAPS, ipnlms
from relrir_torch.identify.adaptive.learnt import LEARNT_STEP_SIZES
from relrir_torch.identify.adaptive.schedule import check_step_size
from relrir_torch.identify.bayes import bayes
from relrir_torch.identify.ipmdf import ipmdf
from relrir_torch.identify.whitening import WHITENINGS, whiten
from relrir_torch.identify.wiener import wiener
from relrir_torch.pair import MicPair, check_finite, check_signals

_MOST_FAR_OVER_NEAR = 10 ** (30 / 20)  # up to here, the floor of IPNLMS's δ slows it by about a tenth at most


class Identified(NamedTuple):
    """What `Estimator.identify` found.

    Attributes:
        taps: The relative response, shape (batch, n_taps) or (batch, mics, n_taps).
        known_db: How well it is known in even steps of frequency, shape (batch, bins) or (batch, mics, bins); see
            `bayes`. It is None unless the estimator `knows_noise`, as is the next.
        noise_power: The noise that it has kept out of each late tap, shape (batch,) or (batch, mics).
    """

    taps: torch.Tensor
    known_db: torch.Tensor | None = None
    noise_power: torch.Tensor | None = None

    def of_row(self, row: int) -> "Identified":
        """A batch of that row alone."""
        return Identified(self.taps[row, None], *(None if each is None else each[row, None] for each in self[1:]))


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """A way to estimate the relative response. A subclass is a dataclass of its settings, and adds `solve`.

    Attributes:
        n_taps: Filter length, lead included. None leaves it to the caller, who covers the room's T60.
        lead_taps: Taps before time zero. A fractional delay rings on both sides of its peak, and a
            causal filter would cut that off for a wearable close to the loudspeaker.
        whitening: "none", "emphasis" or "lpc"; see `whiten`. "auto" is "lpc" in a recipe that plays speech,
            and otherwise "none".
        solves_arrays: Whether `solve` takes an array's far signals together, as (batch, mics, time). Otherwise
            each microphone is a row of its batch.
        knows_noise: Whether it leaves out what the sound does not show, and `identify` says how well the rest is known.
    """

    n_taps: int | None = None
    lead_taps: int = 32
    whitening: str = "none"
    solves_arrays: ClassVar[bool] = False
    knows_noise: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require(
            self.n_taps is None or 1 <= self.n_taps <= MAX_TAPS,
            f"estimator.n_taps must be 1 to {MAX_TAPS}, got {self.n_taps}",
        )
        require(0 <= self.lead_taps <= 512, f"estimator.lead_taps must be 0 to 512, got {self.lead_taps}")
        require(
            self.whitening in ("auto", *WHITENINGS),
            f"estimator.whitening must be one of auto, {', '.join(WHITENINGS)}, got {self.whitening!r}",
        )

    def resolved(self, speech: bool = False) -> Self:
        """This estimator, with the settings that depend on the signal filled in, such as "auto" whitening."""
        return replace(self, whitening="lpc" if speech else "none") if self.whitening == "auto" else self

    def __call__(self, pair: MicPair, n_taps: int, truth: torch.Tensor | None = None) -> torch.Tensor:
        """The relative response, shape (batch, n_taps) or (batch, mics, n_taps), with time zero at `lead_taps`.

        Only the oracle looks at `truth`.
        """
        prepared = self.prepare(pair) if self.solves_arrays else self.prepare(pair).each_microphone()
        taps, wanted = self.solve(prepared, n_taps), (*prepared.far.shape[:-1], n_taps)
        found = tuple(taps.shape) if isinstance(taps, torch.Tensor) else type(taps).__name__
        require(found == wanted, f"{type(self).__name__}.solve must return a tensor of shape {wanted}, got {found}")
        return taps.reshape(*pair.far.shape[:-1], n_taps)

    def identify(self, pair: MicPair, n_taps: int, truth: torch.Tensor | None = None) -> Identified:
        """The response that calling it gives, with all else that it can tell."""
        return Identified(self(pair, n_taps, truth))

    def prepare(self, pair: MicPair) -> MicPair:
        """The checked, whitened signals, with the far one delayed by the lead."""
        check_signals(pair.near, pair.far[:, 0] if pair.is_array else pair.far)
        check_finite(near=pair.near, far=pair.far)
        return whiten(replace(pair, far=delay(pair.far, self.lead_taps)).trimmed(), self.resolved().whitening)

    def choose_device(self, name: str | torch.device, n_taps: int) -> torch.device:
        """The device for a job with this estimator: the one named, or for "auto" the faster one.

        Raises:
            InputError: The named device is missing, or lacks the kernel that this estimator needs.
        """
        return resolve_device(name)

    def backend_name(self, device: torch.device, n_taps: int) -> str:
        """What does the arithmetic on that device."""
        return "torch"

    @abstractmethod
    def solve(self, pair: MicPair, n_taps: int) -> torch.Tensor:
        """The filter that turns `pair.near` into `pair.far`, shape (batch, n_taps).

        The pair comes from `prepare`. Its far signal is already delayed by the lead, so a causal filter suffices.
        """


@dataclass(frozen=True, kw_only=True)
class _Adaptive(Estimator):
    """An adaptive filter that runs at `step_size` for `switch_s` and then at `final_step_size`."""

    step_size: float = 0.3
    final_step_size: float | None = None  # a third of step_size
    switch_s: float = 4.5
    alpha: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_step_size(self.step_size)
        check_step_size(self.final_step_size or 0.0)
        require(self.step_size > 0, "estimator.step_size must be above 0, or the filter never adapts")
        require(
            1e-3 <= self.switch_s < math.inf, f"estimator.switch_s must be positive and finite, got {self.switch_s}"
        )
        require(-1 <= self.alpha < 1, f"estimator.alpha must be at least -1 and below 1, got {self.alpha}")

    def schedule(self, sample_rate_hz: int) -> list[tuple[int, float]]:
        """The two stages, in the form that `ipnlms` takes."""
        final = self.step_size / 3 if self.final_step_size is None else self.final_step_size
        return [(0, self.step_size), (round(self.switch_s * sample_rate_hz), final)]


@dataclass(frozen=True, kw_only=True)
class Ipnlms(_Adaptive):
    """The paper's estimator; see `ipnlms`. With `alpha=-1` it is NLMS.

    Attributes:
        step_sizes: Instead of the paper's two stages, one step size for each `n_taps` samples. The last holds to the
            end. "learnt" is the schedule that was learnt for speech in a recipe that plays it, and otherwise for noise.
    """

    step_sizes: tuple[float, ...] | Literal["learnt"] | None = None
    whitening: str = "auto"
    delta: float | None = None
    eps: float = 1e-6
    backend: str = field(default="auto", compare=False)  # changes the speed, not the result

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            0 <= (self.delta or 0) < math.inf and 0 < self.eps < math.inf,
            "estimator.delta and estimator.eps must be positive and finite",
        )
        if self.step_sizes is None:
            return
        for name in ("step_size", "final_step_size", "switch_s"):
            require(
                getattr(self, name) == getattr(_Adaptive, name),
                f"estimator.{name} would do nothing, because estimator.step_sizes replaces it",
            )
        if self.step_sizes != "learnt":
            require(
                isinstance(self.step_sizes, list | tuple) and any(self.step_sizes),
                f"estimator.step_sizes must be 'learnt' or numbers, one at least above 0, got {self.step_sizes!r}",
            )
            check_step_size(torch.tensor(self.step_sizes))
            object.__setattr__(self, "step_sizes", tuple(self.step_sizes))  # a saved model gives a list

    def resolved(self, speech: bool = False) -> Self:
        whitened = super().resolved(speech)
        if self.step_sizes != "learnt":
            return whitened
        return replace(whitened, step_sizes=LEARNT_STEP_SIZES["speech" if speech else "white"])

    def schedule(self, sample_rate_hz: int, n_taps: int | None = None) -> list[tuple[int, float]]:
        """The stages, in the form that `ipnlms` takes. `step_sizes` needs `n_taps`, here or as the setting."""
        sizes, stage_samples = self.resolved().step_sizes, n_taps or self.n_taps or 0
        if not isinstance(sizes, tuple):
            return super().schedule(sample_rate_hz)
        require(stage_samples, "the stages of step_sizes last n_taps samples each, so n_taps must be given")
        return [(stage * stage_samples, size) for stage, size in enumerate(sizes)]

    def choose_device(self, name: str | torch.device, n_taps: int) -> torch.device:
        return choose_device(name, self.backend, n_taps)

    def backend_name(self, device: torch.device, n_taps: int) -> str:
        return choose_backend(self.backend, self.choose_device(device, n_taps), torch.float32, n_taps)

    def solve(self, pair: MicPair, n_taps: int) -> torch.Tensor:
        # The automatic δ has a floor that follows the far signal, and would stall the filter if that were far
        # louder, as 16-bit integers are beside floats. With both signals whole, that gain can be taken out.
        excess = pair.far.detach().norm(dim=-1, keepdim=True) / pair.near.detach().norm(dim=-1, keepdim=True)
        gain = excess.where(excess.isfinite() & (excess > _MOST_FAR_OVER_NEAR) & (self.delta is None), 1.0)
        taps = ipnlms(
            pair.near,
            pair.far / gain,
            n_taps=n_taps,
            step_size=self.schedule(pair.sample_rate_hz, n_taps),
            alpha=self.alpha,
            delta=self.delta,
            eps=self.eps,
            backend=self.backend,
            n_valid=pair.n_valid,
        ).taps
        return gain * taps


@dataclass(frozen=True, kw_only=True)
class Ipmdf(_Adaptive):
    """The partitioned frequency-domain proportionate filter; see `ipmdf`."""

    step_size: float = 1.2
    block: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        require(16 <= self.block <= 2**16, f"estimator.block must be 16 to 65536, got {self.block}")

    def solve(self, pair: MicPair, n_taps: int) -> torch.Tensor:
        steps = self.schedule(pair.sample_rate_hz)
        return ipmdf(pair, n_taps=n_taps, step_size=steps, alpha=self.alpha, block=self.block)


@dataclass(frozen=True, kw_only=True)
class Wiener(Estimator):
    """Regularised least squares; see `wiener`."""

    regularisation: float = 1e-4
    max_iterations: int = 16
    solves_arrays: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.regularisation < math.inf, "estimator.regularisation must be finite and not negative")
        require(1 <= self.max_iterations <= 1000, "estimator.max_iterations must be 1 to 1000")

    def solve(self, pair: MicPair, n_taps: int) -> torch.Tensor:
        return wiener(pair, n_taps=n_taps, regularisation=self.regularisation, max_iterations=self.max_iterations)


@dataclass(frozen=True, kw_only=True)
class Bayes(Estimator):
    """Least squares that knows its noise and expects a decay; see `bayes`."""

    n_iterations: int = 6
    knows_noise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.n_iterations <= 1000, "estimator.n_iterations must be 1 to 1000")

    def identify(self, pair: MicPair, n_taps: int, truth: torch.Tensor | None = None) -> Identified:
        posterior = bayes(self.prepare(pair).each_microphone(), n_taps=n_taps, n_iterations=self.n_iterations)
        found = Identified(*map(pair.by_row, posterior))
        if (type(self).solve, type(self).__call__) == (Bayes.solve, Bayes.__call__):
            return found
        return found._replace(taps=self(pair, n_taps, truth))  # A subclass has its own way to the response.

    def solve(self, pair: MicPair, n_taps: int) -> torch.Tensor:
        return bayes(pair, n_taps=n_taps, n_iterations=self.n_iterations).taps


@dataclass(frozen=True, kw_only=True)
class Oracle(Estimator):
    """Eq. (10) from the simulated room itself: what a perfect estimator would give."""

    def __call__(self, pair: MicPair, n_taps: int, truth: torch.Tensor | None = None) -> torch.Tensor:
        return self.solve(pair, n_taps) if truth is None else truth[..., :n_taps]

    def solve(self, pair: MicPair, n_taps: int) -> torch.Tensor:
        raise InputError("the oracle estimator needs the true response, which recordings do not have")
