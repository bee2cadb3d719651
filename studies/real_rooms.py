"""The benchmark's published table: every kind of model, trained on one everyday scene, beside the general model."""

from dataclasses import replace
from pathlib import Path

from relrir_torch.errors import require
from relrir_torch.pipeline.benchmark import Entrant, Recordings, score_models
from relrir_torch.pipeline.benchmark.sound import DEFAULT_SOUND, SOUNDS
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.storage import RESULTS_VERSION, read_json
from studies.context import BySize, Context, Figures, train_command
from studies.general_rows import by_room, measured_rows, open_any_sound
from studies.scoring import mean_figures, model_figures, over_splits

SCENE = (
    "room=everyday room.positions_per_room=1 room.bare_share=0.2 signal=varied signal.corpus=CORPUS "
    "signal.duration_s=4 devices=everyday devices.gain_db=20 devices.align=true snr_db=25 estimator=wiener "
    "estimator.n_taps=8192"
)
SIZE = BySize(published="n_positions=8000", tiny="n_positions=20 trainer.max_epochs=1")
JOBS = {
    "responses": "model=[xgboost,dnn,rirnet,convnet,echonet]",
    "waveform": "model=waveform",
    "single_channel": (
        "model=single_channel model.single_channel.module.attention_widths=[8,16] model.single_channel.epochs=2"
    ),
}
OTHER_SOUNDS = [sound for sound in SOUNDS if sound != DEFAULT_SOUND]
_WRONG_VOLUME_FACTORS = (0.75, 1.25)


def real_rooms(context: Context) -> Figures:
    """The benchmark's figures, each model's error on its simulated test rows, and the general model in more detail."""
    general, any_sound, recordings = Entrant.open("general"), open_any_sound(context), context.recordings
    require(any_sound.model.exposure.scaling_rooms, f"run the study general_scale on {context.model_dir} first")
    models: dict[str, Path | Entrant] = {}
    simulated = {}
    for job in JOBS:
        folder = job_folder(context, job)
        results = read_json(folder / "results.json", RESULTS_VERSION)
        models |= {name: folder / "models" / name for name in results["models"]}
        simulated[job] = {
            "command": train_command(job_overrides(context, job)),
            "n_tested": results["n_tested"],
            "relative_error_pct": {name: error["mean"] for name, error in results["relative_error_pct"].items()},
            "interval": results["interval"],
        }
    figures = score_models(models | {"general": general, "any_sound": any_sound}, recordings)
    del figures["manifest"]  # It is a path of the user's.
    return figures | {
        "simulated": simulated,
        "general_by_sound": {sound: _with_sound(general, recordings, sound) for sound in OTHER_SOUNDS},
        "general_with_misjudged_volume": _with_misjudged_volume(general, recordings),
    }


def job_overrides(context: Context, job: str) -> str:
    """The command line of one of the `JOBS`."""
    return f"{SCENE} {context.sized(SIZE)} n_runs=1 seed=1 logger=none {JOBS[job]}"


def job_folder(context: Context, job: str) -> Path:
    """The finished job. One that the user has trained must have the study's rows and models."""
    overrides = job_overrides(context, job)
    if context.trained_dir is None:
        return context.train(overrides)[1]
    folder, experiment = context.trained_dir / job, context.experiment(overrides)
    results = read_json(folder / "results.json", RESULTS_VERSION)
    found = results["dataset"]["key"], results["n_positions"], set(results["models"])
    require(
        found == (experiment.dataset.key, experiment.n_positions, set(experiment.models)),
        f"{folder} is not the result of `{train_command(overrides)}`",
    )
    return folder


def _with_sound(general: Entrant, recordings: Recordings, sound: str) -> Figures:
    """The main table. The benchmark has none for a model that refuses every recording, so that stops the study."""
    return score_models({"general": general}, replace(recordings, sound=sound, keep=False))["table"]


def _with_misjudged_volume(general: Entrant, recordings: Recordings) -> Figures:
    """Told a volume that is a quarter too small or too large, on the recordings that it does not refuse."""
    figures = {
        name: mean_figures(
            [model_figures(general.model, with_volume(rows, factor * volume_m3)) for factor in _WRONG_VOLUME_FACTORS]
        )
        for name, rows in by_room(measured_rows(general, recordings)).items()
        if (volume_m3 := rows["room_volume_m3"][0])
    }
    return over_splits(figures, recordings)
