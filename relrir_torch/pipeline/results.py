"""What a training job reports: the content of `results.json`, and the same for the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from relrir_torch import named_code
from relrir_torch.features.columns import FLIGHT_COLUMNS, VOLUME_COLUMN
from relrir_torch.generate import Recipe, Speech
from relrir_torch.metrics import fold_weights
from relrir_torch.models.exposure import Exposure
from relrir_torch.pipeline.evaluate import Evaluation
from relrir_torch.pipeline.experiment import Experiment
from relrir_torch.pipeline.paper_scene import paper_errors_pct
from relrir_torch.pipeline.unseen import may_know_tested_rooms, scaling_rooms, unseen_folds
from relrir_torch.report.benchmark import main_table_text
from relrir_torch.report.headline import headline, validation_key
from relrir_torch.report.names import AVERAGE, error_label, error_text, method_name, told_text
from relrir_torch.report.tables import text_table
from relrir_torch.rows import Rows
from relrir_torch.targets import DISTANCE

if TYPE_CHECKING:  # it needs the sound-file packages, which white noise in a simulated room does not
    from relrir_torch.generate.rooms.measured import MeasuredRooms


class Results(dict[str, Any]):
    """What a job's `results.json` holds. It prints as the table that `relrir train` shows.

    Attributes:
        folder: The job's `out_dir`. A model is saved in `models/<name>` there.
    """

    folder: Path

    def __repr__(self) -> str:
        return results_text(self)


def describe_signal(recipe: Recipe) -> dict[str, Any]:
    """The signal's name and, for speech, its corpus and whether that is synthetic."""
    corpus = recipe.signal.corpus if isinstance(recipe.signal, Speech) else None
    about = {"corpus": corpus.description, "synthetic_speech": corpus.synthetic} if corpus else {}
    return {"signal": recipe.signal.name, **about}


def describe_interference(recipe: Recipe) -> dict[str, Any]:
    """The recorded noise and the interfering talker, where there are any."""
    about: dict[str, Any] = {}
    if noise := recipe.noise:
        about["noise"] = named_code.settings_of(noise) | {"corpus": noise.corpus.description}
    if corpus := recipe.corpora.get("devices.talker_corpus"):
        about["talker"] = {"corpus": corpus.description, "level_db": recipe.devices.talker_db}
    return about


def mean_npm_db(rows: Rows) -> float | None:
    """The estimator's mean misalignment. Recorded pairs have none, since their true response is unknown."""
    return float(fold_weights(rows["fold"]) @ rows["npm_db"]) if "npm_db" in rows else None


def _needs_shared_clock(experiment: Experiment, evaluation: Evaluation, method: str) -> bool:
    """Aligned responses count time from their first arrival, so then only a time of flight needs a shared clock."""
    model, recipe = evaluation.first_models.get(method), experiment.data_recipe
    if model is None:
        return experiment.learnt.baselines.get(method) in FLIGHT_COLUMNS
    reads_flight = any(name in FLIGHT_COLUMNS for name in model.columns)
    return model.needs(recipe.features).needs_clock and (reads_flight or not recipe.preprocessing.aligned)


def _told(experiment: Experiment, evaluation: Evaluation, method: str, rows: Rows) -> list[str]:
    """Which of the room's volume, the clock and the gain the method reads, and the tested rows really give it."""
    model, recipe, tested = evaluation.first_models.get(method), experiment.data_recipe, evaluation.tested
    has_clock = not recipe.devices.clock_offset_s and rows["keeps_delay"][tested].any()
    is_told = {
        "volume": model and VOLUME_COLUMN in model.columns and np.any(rows[VOLUME_COLUMN][tested] > 0),
        "clock": _needs_shared_clock(experiment, evaluation, method) and has_clock,
        "gain": model and model.needs(recipe.features).needs_gain and not recipe.devices.gain_db,
    }
    return [name for name in is_told if is_told[name]]


def _training_settings(experiment: Experiment) -> dict[str, Any]:
    """Under the configuration's keys. A comparison needs them of a job from Python, which has no `config.yaml`."""
    models = {name: {"_target_": type(model), **model.settings} for name, model in experiment.models.items()}
    keys = "split", "training_seed", "fresh_rows", "train_rooms", "validation_rooms", "test_rooms"
    return {key: getattr(experiment, key) for key in keys} | {
        "model": named_code.to_json(models),
        "fine_tune": experiment.fit and any(model.fitted for model in experiment.models.values()),
        "trainer": {
            name: value if isinstance(value, str | int | float | None) else type(value).__name__
            for name, value in experiment.trainer.items()
        },
    }


def describe_results(experiment: Experiment, rows: Rows, evaluation: Evaluation) -> dict[str, Any]:
    """A job's errors, and what they were measured on."""
    reports = {
        name: {key: value for key, value in model.fitted.report.items() if key != "curve"}
        for name, model in evaluation.first_models.items()
        if model.fitted
    }
    recipe, target, summary = experiment.data_recipe, evaluation.target, evaluation.summary()
    is_papers_method = target == DISTANCE and experiment.split == "folds" and experiment.seen == Exposure()
    results = {
        "target": target.name,
        "label": target.column,
        "unit": target.unit,
        "room": recipe.room.name,
        "simulated_room": not recipe.room.measured,
        **describe_signal(recipe),
        **describe_interference(recipe),
        "n_positions": len(rows["row"]),
        "n_runs": len(experiment.test_folds),
        "n_tested": len(evaluation.tested),
        "average": AVERAGE,
        **summary,
        validation_key(summary): evaluation.validation_error,
        "paper_relative_error_pct": paper_errors_pct(recipe) if is_papers_method else {},
        "needs_shared_clock": {
            method: _needs_shared_clock(experiment, evaluation, method) for method in evaluation.answers
        },
        "told": {method: _told(experiment, evaluation, method, rows) for method in evaluation.answers},
        "mean_npm_db": mean_npm_db(rows),
        "models": reports,
        "settings": _training_settings(experiment),
        "devices": {"generation": sorted(map(str, set(rows["made_on"])))}
        | {name: report.get("device", "cpu") for name, report in reports.items()},
    }
    if experiment.seen != Exposure():
        seen_folds = np.setdiff1d(experiment.folds, unseen_folds(recipe, experiment.seen))
        results["unseen"] = {"seed": recipe.seed, "folds_left_out": seen_folds.tolist()}
        if rooms := scaling_rooms(recipe, experiment.seen, experiment.test_folds):
            results["unseen"]["rooms_that_set_its_factors"] = rooms
        if may_know_tested_rooms(recipe, experiment.seen):
            results["unseen"]["may_know_tested_rooms"] = True
    if recipe.room.measured:
        room_names = cast("MeasuredRooms", recipe.room).room_names
        results["tested_rooms"] = [room_names[fold] for fold in experiment.test_folds]
    has_timed_baselines = any(name in FLIGHT_COLUMNS for name in target.baselines.values())
    if has_timed_baselines and (n_untimed := int((~rows["keeps_delay"][evaluation.tested]).sum())):
        results["n_without_delay"] = n_untimed
    return results


def caveats(results: dict[str, Any]) -> list[str]:
    """What stands against taking a job's figures at face value. Its table says so, and so does every comparison."""
    lines = []
    if n_untimed := results.get("n_without_delay"):
        lines.append(f"The timed baselines leave out the {n_untimed} whose response does not keep its delay.")
    if rooms := results.get("unseen", {}).get("rooms_that_set_its_factors"):
        lines.append(f"{len(rooms)} tested room(s) are not new to the model: they set its factors, which flatters it.")
    if results.get("unseen", {}).get("may_know_tested_rooms"):
        lines.append("It learnt from real rooms whose names it lacks. If any of them is tested here, that flatters it.")
    return lines


def _error_columns(results: dict[str, Any]) -> dict[str, list[Any]]:
    errors = headline(results)
    if "error_m" not in results:
        return {
            error_label(results["unit"], f"{average} error"): [error_text(error[average]) for error in errors.values()]
            for average in ("mean", "median")
        }
    papers = [results["paper_relative_error_pct"].get(method, {}).get("mean") for method in errors]
    return {
        "error %": [error["mean"] for error in errors.values()],
        **({"paper %": papers} if any(papers) else {}),
        "error m": [results["error_m"][method]["mean"] for method in errors],
    }


def results_text(results: dict[str, Any]) -> str:
    """A job's errors for the terminal, beside the paper's if the scene is the paper's."""
    methods = list(headline(results))
    columns = {
        "method": list(map(method_name, methods)),
        **_error_columns(results),
        "needs shared clock": ["yes" if results["needs_shared_clock"][method] else "no" for method in methods],
        "was told": [told_text(results["told"][method]) for method in methods],
    }
    target = "" if "error_m" in results else f"; target {results['target']}"
    corpus = f" from {results['corpus']}" if "corpus" in results else ""
    npm = "" if results["mean_npm_db"] is None else f"; mean NPM {results['mean_npm_db']:.1f} dB"
    lines = [
        f"{results['room']} room ({'simulated' if results['simulated_room'] else 'measured'}), "
        f"{results['signal']}{corpus}{target}",
        f"{results['n_positions']} positions, {results['n_tested']} tested in {results['n_runs']} run(s){npm}",
        f"Each figure is the {AVERAGE}.",
        *caveats(results),
    ]
    if noise := results.get("noise"):
        lines.append(f"The {noise['field']} noise, at {noise['level_db']:g} dB, is from {noise['corpus']}.")
    if talker := results.get("talker"):
        lines.append(f"The talker, at {talker['level_db']:g} dB, speaks from {talker['corpus']}.")
    if unseen := results.get("unseen"):
        lines.append(f"The rows come from seed {unseen['seed']}, which the model has not seen.")
        if left_out := unseen["folds_left_out"]:
            lines.append(f"{len(left_out)} fold(s) are not tested, because it has seen their clips or their room.")
    lines += ["", text_table(list(columns), zip(*columns.values(), strict=True))]
    unit = "%" if "error_m" in results else f" {results['unit']}"
    for name, before in results.get("before_fine_tuning", {}).items():
        errors = (f"{error_text(each['mean'])}{unit}" for each in (before, headline(results)[name]))
        lines.append(
            "\nOn the same rows, {} had an error of {} before fine-tuning, and {} after.".format(name, *errors)
        )
    if "benchmark" in results:
        lines += ["", main_table_text(results["benchmark"])]
    return "\n".join(lines)
