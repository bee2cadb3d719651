"""`export_model`: trace a model, write the file, and keep it only if it answers as the package does."""

import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from relrir_torch.device.threads import serial_torch
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import InputError, require
from relrir_torch.export import formats
from relrir_torch.export.chain import FromColumns, FromWaveforms
from relrir_torch.export.check import MAX_DIFFERENCE, Answers, Trial
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.room_volume import check_volume
from relrir_torch.models import NearestNeighbour, Xgboost
from relrir_torch.models.saved import GENERAL
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.estimate import SavedModel, open_model
from relrir_torch.ranging.untimed import GAIN_NOTE, NO_VOLUME_NOTE
from relrir_torch.storage import atomic_path, check_writable

_MIN_SECONDS, _MAX_SECONDS = 4, 60
_CHECKED_S = 5.0  # the length of the pairs that the file is checked and timed on, if it reads so much
_JUMP_NOTE = "this model's answer jumps at thresholds, so the worst of the three pairs is not counted"
_OWN_INTERVAL_NOTE = "the interval holds only for rooms and devices like those that the model was fitted on"


@dataclass(frozen=True)
class Exported:
    """What `export_model` wrote. Its outputs are `distance_m` (batch,) and `interval_m` (batch, 2).

    Attributes:
        inputs: Each input's shape by its name, in order. All are float32.
        difference_pct: How far its distance and its interval's ends are from the package's, at most, on three
            simulated pairs of up to 5 s. For trees and the nearest neighbour, the worst pair is left out.
        pair_s: The time that one of those pairs takes on one core.
        notes: Where the chain starts, if not at the waveforms, and what the answers rest on.
    """

    file: Path
    inputs: dict[str, tuple[str | int, ...]]
    n_bytes: int
    difference_pct: float
    pair_s: float
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        inputs = ", ".join(f"{name} ({', '.join(map(str, shape))})" for name, shape in self.inputs.items())
        lines = [
            f"wrote {self.file}: {self.n_bytes / 1e6:.1f} MB, {self.pair_s:.2f} s for a short pair on one core",
            f"it starts at: {inputs}" + " at 16 kHz, aligned to within 30 ms" * (list(self.inputs) == ["near", "far"]),
            "it gives: distance_m (batch), interval_m (batch, 2)",
            f"it is within {self.difference_pct:.2f}% of this package on three simulated pairs",
        ]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


class _CannotExport(InputError):
    """The format cannot hold some part of a module."""


def export_model(
    model: Path | str,
    file: Path | str,
    *,
    room_volume_m3: float | None = None,
    seconds: float = 30.0,
    own_interval: bool = False,
    imports: Sequence[str] = (),
) -> Exported:
    """Write what `estimate_distance(near, far, clock="unknown")` does with a model as a file; see docs/export.md.

    Args:
        model: A folder from `train` or `calibrate`, or "general".
        file: It ends in .pt2 or .onnx. A file that is there is replaced, unless the export fails.
        room_volume_m3: As in `estimate_distance`. The file then serves that room.
        seconds: Of longer waveforms the file reads the loudest so many seconds. Its time grows with this.
        own_interval: Leave out the general model, which widens the interval for a response that `model` does not know.
        imports: Modules of your own that the model needs; see `load_model`.

    Raises:
        InputError: The model cannot be exported, or the file's answers differ from the package's by over 2%.
    """
    file = Path(file)
    formats.check_format(file)
    check_writable(file)
    check_volume(room_volume_m3)
    require(
        _MIN_SECONDS <= seconds <= _MAX_SECONDS, f"--seconds must be {_MIN_SECONDS} to {_MAX_SECONDS}, got {seconds}"
    )
    saved = _open(model, imports)
    require(saved or not own_interval, "the general model's interval is its own already: leave out --own-interval")

    chain = FromWaveforms(saved, room_volume_m3, round(seconds * SAMPLE_RATE_HZ), widens=not own_interval)
    answers = Answers(saved, room_volume_m3, min(seconds, _CHECKED_S))
    notes = _model_notes(saved, room_volume_m3)
    description = {"sample_rate_hz": SAMPLE_RATE_HZ, "room_volume_m3": room_volume_m3, "seconds": seconds}
    try:
        notes_of_chain = [*notes, *[_OWN_INTERVAL_NOTE] * own_interval]
        return _write_checked(chain, answers.from_waveforms(own_interval), description, notes_of_chain, file)
    except _CannotExport as error:
        if not (saved and file.suffix == ".onnx"):
            raise
        notes += [
            f"the file starts at the model's own columns, since the chain before them {error}",
            _OWN_INTERVAL_NOTE,
        ]
    end = FromColumns(saved, room_volume_m3)
    return _write_checked(end, answers.from_columns(end.names), description, notes, file)


def _open(model: Path | str, imports: Sequence[str]) -> SavedModel | None:
    require(model, f"name a model's folder, or {GENERAL}")
    saved = open_model(None if model == GENERAL else model, "unknown", imports)
    if saved:
        saved[1].check_sound(ultrasonic=False, sample_rate_hz=SAMPLE_RATE_HZ)
    return saved


def _model_notes(saved: SavedModel | None, room_volume_m3: float | None) -> list[str]:
    if not saved:
        return []
    model, preprocessing = saved
    ignores_volume = bool(room_volume_m3) and VOLUME_COLUMN not in model.columns
    applies = {
        GAIN_NOTE: model.needs(preprocessing.features).needs_gain,
        NO_VOLUME_NOTE: ignores_volume,
        _JUMP_NOTE: isinstance(model, Xgboost | NearestNeighbour),
    }
    return [note for note in applies if applies[note]]


def _write_checked(module: nn.Module, trial: Trial, description: dict, notes: list[str], file: Path) -> Exported:
    any_length = isinstance(module, FromWaveforms)
    shapes: dict[str, tuple[str | int, ...]] = {
        name: ("batch", "time") if any_length else ("batch", *each.shape[1:]) for name, each in trial.inputs.items()
    }
    # The check then runs on other sizes than those that were traced.
    examples = {name: (each[:2, :-1] if any_length else each[:2]).clone() for name, each in trial.inputs.items()}
    with ProgressBar(desc="tracing", total=3, unit="step", leave=False) as bar, atomic_path(file) as temporary:

        def begin(step: str) -> None:
            bar.update()
            bar.set_description(step)

        try:
            program = formats.trace(module, examples, any_length)
            begin("writing")
            formats.write(program, list(shapes), description | {"notes": notes}, temporary)
            begin("checking")
            run = formats.reopen(temporary)
        except (InputError, OSError):
            raise
        except Exception as error:  # torch and ONNX raise many kinds, with no common base.
            raise _CannotExport(f"cannot be exported as {file.suffix}: {_first_cause(error)}") from error
        with serial_torch():
            difference = trial.difference(run, may_jump=_JUMP_NOTE in notes)
            require(
                difference <= MAX_DIFFERENCE,
                f"{file} was not written: its answers differ from this package's by {difference:.1%}",
            )
            one_pair = {name: each[:1] for name, each in trial.inputs.items()}
            pair_s = min(timeit.repeat(lambda: run(one_pair), number=1, repeat=2))
    return Exported(file, shapes, file.stat().st_size, 100 * difference, pair_s, tuple(notes))


def _first_cause(error: BaseException) -> str:
    """The first line of the error that began a chain of them."""
    return _first_cause(error.__cause__) if error.__cause__ else str(error).strip().partition("\n")[0] or repr(error)
