"""Everything that determines a data set's rows."""

import functools
import logging
import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from relrir_torch.audio.clips import VoicedClips
from relrir_torch.brief import brief_settings
from relrir_torch.errors import InputError, require, require_kind
from relrir_torch.features.column import Column, Storage, all_needs
from relrir_torch.features.decay import FLOOR_DB
from relrir_torch.features.own import columns_with
from relrir_torch.features.preprocessing import Feature, Preprocessing
from relrir_torch.features.relative import EARLY_S
from relrir_torch.generate.devices import Devices
from relrir_torch.generate.noise import Noise
from relrir_torch.generate.rooms.base import Room, Scenes, scene_options
from relrir_torch.generate.rooms.layout import VOICE
from relrir_torch.generate.row_source import RowSource
from relrir_torch.generate.signals import Signal, Speech, Sweep, WhiteNoise
from relrir_torch.generate.speech import check_apart
from relrir_torch.identify.clock import GUARD_TAPS
from relrir_torch.identify.estimators import Estimator, Ipnlms
from relrir_torch.mic_array import MicArray
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.randomness import Draws
from relrir_torch.simulate.reverberation_time import response_t60_s
from relrir_torch.storage.key import Key, visible_settings

if TYPE_CHECKING:
    from relrir_torch.generate.example import Example

# Raise this with any change of code that alters rows, so that no cache serves the old ones.
GENERATOR_VERSION = 1
MAX_FILTER_TAPS = 2**17
MIN_DRIFT_S = 2  # Less sound shows no drift, so only devices that share a clock may play less.
_MOUTH: dict[str, Any] = {"near_played_share": 0.0, "ringing_ms": None, "distortion_db": None, "tiny_share": None}
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A room, a signal, an estimator and devices, checked together on construction.

    Attributes:
        room: A `Room`, or `Recordings`, which are used as they are.
        estimator: Its whitening, if "auto", is replaced by the one that suits the signal.
        snr_db: Far signal over the far microphones' own noise.
        noise: Recorded noise in the room.
        decay_fit_db: The part of the decay curve that the T60 feature is fitted to.
        seed: With a row's index, fixes all that is random about it.
        features: The user's own features, by the names of their columns. They are no part of `identity`, so adding
            one leaves the cached rows valid.
        array: The far device's microphones, if it has more than one.
        source: "voice" if the wearer talks, so that their own device is near and the smart speaker is far.
            What `devices` says of the loudspeaker is then turned off, with a warning. The default, "loudspeaker",
            is stored as None.
        preprocessing_changes: The fields in which `preprocessing` is not what the rest implies; see `prepared_as`.
    """

    room: RowSource
    signal: Signal = field(default_factory=WhiteNoise)
    estimator: Estimator = field(default_factory=Ipnlms)
    devices: Devices = field(default_factory=Devices)
    snr_db: float = 30.0
    noise: Noise | None = None
    decay_fit_db: tuple[float, float] = (-5.0, -60.0)
    seed: int = 0
    features: Mapping[str, Feature] = field(default_factory=dict, compare=False)
    array: MicArray | None = None
    source: str | None = None
    preprocessing_changes: dict[str, Any] | None = None
    # The estimator as given and as resolved, so that `replace(recipe, signal=...)` resolves "auto" anew.
    _estimators: tuple[Estimator, Estimator] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        require_kind(self.room, RowSource, "room", 'a room, such as PAPER_ROOMS["small"]')
        require_kind(self.signal, Signal, "signal", "a signal, such as WhiteNoise() from relrir_torch.generate")
        require_kind(self.estimator, Estimator, "estimator", "one such as Wiener() from relrir_torch.identify")
        require_kind(self.devices, Devices, "devices", "Devices() from relrir_torch.generate")
        require_kind(self.noise, Noise | None, "noise", "Noise(...) from relrir_torch.generate")
        given = self._estimators[0] if self._estimators and self._estimators[1] is self.estimator else self.estimator
        object.__setattr__(self, "estimator", given.resolved(speech=isinstance(self.signal, Speech)))
        object.__setattr__(self, "_estimators", (given, self.estimator))
        self._apply_array_and_source()
        self.room.check(self.signal.simulation_rate_hz, self.signal.ultrasonic)
        self.check_columns(self.features)
        require(-40 <= self.snr_db <= 200, f"snr_db must be -40 to 200, got {self.snr_db}")
        require(
            len(self.decay_fit_db) == 2 and 0 >= self.decay_fit_db[0] > self.decay_fit_db[1] > FLOOR_DB,
            f"decay_fit_db must be two falling levels from 0 dB down, got {self.decay_fit_db}",
        )
        rate_hz = self.signal.analysis_rate_hz
        direct = self.estimator.lead_taps + math.ceil(self.room.max_distance_m / SPEED_OF_SOUND_M_S * rate_hz)
        direct += self.preprocessing.aligned * GUARD_TAPS
        require(
            self.n_taps > direct,
            f"a filter of {self.n_taps} taps is too short to hold the direct sound, as late as tap {direct}",
        )
        last_early = self.estimator.lead_taps + self.preprocessing.aligned * GUARD_TAPS + round(EARLY_S * rate_hz)
        require(
            self.n_taps > last_early,
            f"a filter of {self.n_taps} taps is too short for C50, which needs taps beyond {last_early}",
        )
        require(self.n_taps <= MAX_FILTER_TAPS, f"{self.n_taps} taps exceed the limit of {MAX_FILTER_TAPS}")
        require(
            self.signal.duration_s * rate_hz >= self.n_taps,
            f"{self.signal.duration_s} s of signal is too short for a filter of {self.n_taps} taps",
        )
        if isinstance(self.signal, Sweep) and self.is_simulated:
            require(
                self.signal.sweep_s * rate_hz >= self.n_taps,
                f"signal.sweep_s={self.signal.sweep_s:g} is shorter than the filter of {self.n_taps / rate_hz:g} s, so "
                "late echoes would pass for early ones: lengthen the sweep, or lower estimator.n_taps",
            )
        require(
            not self.devices.aligns or self.signal.duration_s >= self.devices.clock_offset_s + MIN_DRIFT_S,
            f"aligning needs signal.duration_s to be at least {MIN_DRIFT_S} s longer than devices.clock_offset_s",
        )
        require(
            self.devices.talker_db is None or not (self.room.measured or self.signal.ultrasonic),
            "an interfering talker needs a simulated room and an audible signal",
        )
        require(
            not (self.devices.codec_share and self.signal.ultrasonic),
            "devices.codec_share needs an audible signal, since the codec keeps nothing above 8 kHz",
        )
        require(
            self.is_simulated or (self.devices, self.snr_db) == (Devices(), Recipe.snr_db),
            "devices and snr_db would do nothing, since recorded pairs are used as they are",
        )
        if self.noise:
            self.noise.check(self.room, self.signal)
            self.devices.check_share("noise.share", self.noise.share)
        check_apart(self.corpora)

    def __repr__(self) -> str:
        return brief_settings(self, always=("signal", "estimator"))

    def example(self, row: int = 0) -> "Example":
        """One row with its two waveforms, its response and its true distance, to plot or to play."""
        from relrir_torch.generate.example import Example  # it is made from a recipe

        n_rows = self.room.n_rows or math.inf
        require(isinstance(row, numbers.Integral) and 0 <= row < n_rows, f"the recipe has no row {row!r}")
        return Example(self, int(row))

    @property
    def corpora(self) -> dict[str, VoicedClips]:
        """The recordings that its rows play, by the names of their settings."""
        named = {
            "signal.corpus": self.signal.corpus if isinstance(self.signal, Speech) else None,
            "devices.talker_corpus": None if self.devices.talker_db is None else self.devices.talker_corpus,
            "noise.corpus": self.noise.corpus if self.noise else None,
        }
        return {name: corpus for name, corpus in named.items() if corpus}

    def _apply_array_and_source(self) -> None:
        require(
            self.source in (None, "loudspeaker", VOICE), f"source must be loudspeaker or voice, got {self.source!r}"
        )
        object.__setattr__(self, "source", VOICE if self.source == VOICE else None)
        if self.array is not None and not isinstance(self.array, MicArray):
            object.__setattr__(self, "array", MicArray(self.array))
        require(not (self.source and self.signal.ultrasonic), "source=voice needs an audible signal")
        unused = [f"devices.{name}" for name, off in _MOUTH.items() if getattr(self.devices, name) != off]
        if self.source and unused:  # This is no error, so that one preset of devices serves both sources.
            log.warning("source=voice has no loudspeaker, so it turns off %s", ", ".join(unused))
            object.__setattr__(self, "devices", replace(self.devices, **_MOUTH))
        object.__setattr__(self, "room", self.room.equipped(self.array, self.source))

    def scenes(self, draws: Draws) -> Scenes:
        """The room's scenes for `draws.rows`, at the signal's simulation rate and before the devices alter them."""
        if not isinstance(self.room, Room):
            raise InputError("recorded pairs cannot be simulated: their sound is in the files that their table names")
        rate_hz = self.signal.simulation_rate_hz
        scenes = self.room.scenes(draws, rate_hz, self.signal.ultrasonic, **scene_options(self.array, self.source))
        require(
            scenes.far_rir.shape[1:-1] == ((len(self.array),) if self.array else ()),
            f"the room {type(self.room).__name__} gave far responses of shape {tuple(scenes.far_rir.shape)}, where "
            f"({len(draws.rows)}, {f'{len(self.array)}, ' if self.array else ''}taps) is needed",
        )
        measured_t60_s = functools.partial(response_t60_s, scenes.far_rir, rate_hz)
        return replace(scenes, labels={"true_t60_s": measured_t60_s, **scenes.labels})

    @property
    def n_taps(self) -> int:
        """The filter's length."""
        return self.estimator.n_taps or round(self.room.filter_s * self.signal.analysis_rate_hz)

    @property
    def preprocessing(self) -> Preprocessing:
        """How its signals become columns."""
        implied = Preprocessing(
            self.estimator,
            self.n_taps,
            ultrasonic=self.signal.ultrasonic,
            aligned=self.devices.aligns or not self.room.has_shared_clock,
            decay_fit_db=self.decay_fit_db,
            sample_rate_hz=self.signal.analysis_rate_hz,
            n_samples=round(self.signal.n_samples * self.signal.analysis_rate_hz / self.signal.simulation_rate_hz),
            features=self.features,
        )
        return replace(implied, **self.preprocessing_changes or {})

    def prepared_as(self, wanted: Preprocessing) -> "Recipe":
        """The same scene, with its signals turned into columns as `wanted` says. Its own features stay."""
        wanted.check_sound(self.signal.ultrasonic, self.signal.analysis_rate_hz)
        require(not wanted.aligned or self.devices.align is not False, "devices.align=false contradicts the model")
        estimator = replace(wanted.estimator, n_taps=wanted.n_taps)
        recipe = replace(
            self,
            # An equal estimator may run on another backend, which is the job's to choose.
            estimator=self.estimator if replace(self.estimator, n_taps=self.n_taps) == estimator else estimator,
            decay_fit_db=wanted.decay_fit_db,
            features={**self.features, **wanted.features},
            preprocessing_changes=None,
        )
        wanted, implied = replace(wanted, estimator=recipe.estimator, features=recipe.features), recipe.preprocessing
        changes = {name: value for name, value in vars(wanted).items() if value != getattr(implied, name)}
        return replace(recipe, preprocessing_changes=changes or None)

    @property
    def is_simulated(self) -> bool:
        """Whether its sound is simulated, even if that is through measured responses."""
        return isinstance(self.room, Room)

    @property
    def columns(self) -> dict[str, Column]:
        """All the columns that its rows can have, by name. Its own features are among them."""
        every, lacking = columns_with(self.features), {*self.room.lacks, *["array"] * (not self.array)}
        lacking |= set() if self.estimator.knows_noise else {"known_bins_db"}
        return {name: column for name, column in every.items() if lacking.isdisjoint(all_needs(every, [name]))}

    @property
    def standard_columns(self) -> tuple[str, ...]:
        """The columns that every one of its data sets stores."""
        return tuple(name for name, column in self.columns.items() if column.storage is Storage.STANDARD)

    def check_columns(self, names: Iterable[str]) -> None:
        """Raise unless its rows have these columns, or can be given them."""
        columns = self.columns
        for name in names:
            if name in columns:
                continue
            every, known = columns_with(self.features), ", ".join(columns)
            require(name in every, f"there is no column {name!r}: inputs and features must be among {known}")
            require(self.array or "array" not in all_needs(every, [name]), f"the column {name!r} needs an array")
            require(
                self.estimator.knows_noise or "known_bins_db" not in all_needs(every, [name]),
                f"the column {name!r} needs estimator=bayes",
            )
            require(
                not self.is_simulated,
                f"this room cannot give the column {name!r}. Measured rooms know no positions, and know a direction "
                "only with an array, from a SOFA file or from that column on every line of their table",
            )
            raise InputError(f"there is no column {name!r} in these recordings, which give only {known}")

    def check_inputs(self, names: Collection[str]) -> None:
        """Raise unless a model may read these columns."""
        self.check_columns(names)
        for name in names:
            require(not self.columns[name].is_label, f"{name} cannot be an input, since it gives the answer away")

    def key(self) -> Key:
        """The key of its settings and code. `GENERATOR_VERSION` stands for this package's own code."""
        parts = visible_settings(self)
        if self.devices == Devices():
            del parts["devices"]
        return Key({"generator_version": GENERATOR_VERSION, "kind": "Recipe", **parts})

    def identity(self) -> dict[str, Any]:
        """The settings that affect the rows, as plain data. A user's own class adds a hash of its code."""
        return self.key().settings
