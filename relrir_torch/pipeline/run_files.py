"""The files that a training job leaves in its folder."""

from pathlib import Path

import numpy as np

from relrir_torch.models import RirNet
from relrir_torch.pipeline.evaluate import Evaluation
from relrir_torch.pipeline.reliance import reliance
from relrir_torch.report.headline import headline
from relrir_torch.report.names import unit_suffix
from relrir_torch.report.run_figures import predicted_against_true
from relrir_torch.report.style import save_figure
from relrir_torch.report.tables import write_csv
from relrir_torch.rows import Rows, take
from relrir_torch.targets import DISTANCE

_RELIANCE_ROWS = 1000


def write_figures(folder: Path, rows: Rows, evaluation: Evaluation, title: str, sample_rate_hz: int) -> list[str]:
    """Returns the files' names."""
    errors = {method: error["mean"] for method, error in headline(evaluation.summary()).items()}
    figures = {
        "predicted_vs_true.png": predicted_against_true(
            evaluation.target, evaluation.labels, evaluation.answers, errors, title
        )
    }
    for name, model in evaluation.first_models.items():
        if isinstance(model, RirNet):
            test = take(rows, evaluation.tested[evaluation.run == 0][:_RELIANCE_ROWS])
            figures[f"{name}_reliance.png"] = reliance(model, test, sample_rate_hz)
    for name, figure in figures.items():
        save_figure(figure, folder / name)
    return list(figures)


def position_columns(rows: Rows) -> Rows:
    """What a comparison needs of every row: its NPM, and what it shares with other rows.

    `clip` numbers the first clip of speech or noise that the row plays, and is -1 without one.
    """
    first_clips = np.char.partition(rows["clips"], "|")[:, 0]
    clip = np.unique(np.append(first_clips, ""), return_inverse=True)[1][:-1] - 1
    columns = rows | {"clip": clip}
    return {name: columns[name] for name in ("row", "fold", "room_id", "clip", "npm_db") if name in columns}


def write_positions(folder: Path, rows: Rows) -> None:
    """`position_columns` of every row, tested or not."""
    columns = position_columns(rows)
    write_csv(folder / "positions.csv", list(columns), zip(*columns.values(), strict=True))


def write_predictions(folder: Path, rows: Rows, evaluation: Evaluation) -> None:
    """Each tested position, with every method's answer.

    Other targets than distance also have each answer's error, so that a comparison needs none of their code.
    """
    target, tested = evaluation.target, evaluation.tested
    suffix = unit_suffix(target.column)
    columns = {"row": rows["row"][tested], "run": evaluation.run}
    columns |= dict(zip(("x_m", "y_m", "z_m"), rows["position_m"][tested].T, strict=True))
    columns |= {"distance_m": rows["distance_m"][tested]} | _cells(target.column, evaluation.labels)
    for method, answers in evaluation.answers.items():
        columns |= _cells(f"{method}_{suffix}", answers)
        if target != DISTANCE:
            errors = np.full(len(tested), np.nan)
            errors[evaluation.answered(method)] = evaluation.errors(method)
            columns |= _cells(f"{method}_error", errors)
    for name, ends in evaluation.intervals.items():
        columns |= {f"{name}_low_{suffix}": ends[:, 0], f"{name}_high_{suffix}": ends[:, 1]}
    write_csv(folder / "predictions.csv", list(columns), zip(*columns.values(), strict=True))


def _cells(name: str, values: np.ndarray) -> Rows:
    """A column with None for NaN. A vector (rows, values) gives one numbered column for each of its values."""
    parts = {f"{name}_{place}": each for place, each in enumerate(values.T)} if values.ndim > 1 else {name: values}
    return {key: np.array([None if np.isnan(value) else value for value in part]) for key, part in parts.items()}
