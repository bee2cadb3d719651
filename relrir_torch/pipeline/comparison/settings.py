"""Finding what differs between runs that no one sweep made."""

from collections.abc import Mapping, Sequence
from typing import Any

from relrir_torch.pipeline.comparison.finished_run import FinishedRun

# The recipe in the results says how the rows were made, in the same words in every release. These keys of the
# configuration say the rest.
_TRAINING_KEYS = ("model", "trainer", "training_seed", "split", "pretrained", "fine_tune", "fresh_rows")
_CHOICES = ("room", "signal", "estimator", "model")  # Each brings settings of its own along.


def _flat(value: Any, key: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {k: v for name, part in value.items() for k, v in _flat(part, f"{key}.{name}".lstrip(".")).items()}
    is_unsaid = value is None or value is False or key.endswith(("._target_", ".kind"))
    return {} if is_unsaid else {key: str(value).replace(" ", "") if isinstance(value, list) else str(value)}


def _settings(run: FinishedRun) -> dict[str, str]:
    results, recipe = run.results, run.results["dataset"]["recipe"]
    choices = [results["room"], results["signal"], recipe["estimator"]["kind"].lower(), "+".join(results["models"])]
    settings = {"room.files" if key == "room" and isinstance(part, str) else key: part for key, part in recipe.items()}
    settings |= {key: results[key] for key in ("n_positions", "n_runs")}
    settings |= {key: run.config.get(key) for key in _TRAINING_KEYS}
    return dict(zip(_CHOICES, choices, strict=True)) | _flat(settings, "")


def telling_settings(runs: Sequence[FinishedRun]) -> list[dict[str, str]]:
    """Each run's settings, without those that merely follow from its room, signal, estimator and model."""
    settings = list(map(_settings, runs))
    choices = [tuple(own[key] for key in _CHOICES) for own in settings]

    def follows_from_choices(key: str) -> bool:
        belongs = key not in _CHOICES and key.partition(".")[0] in _CHOICES
        return belongs and len({(each, own.get(key)) for each, own in zip(choices, settings, strict=True)}) == len(
            set(choices)
        )

    implied = set(filter(follows_from_choices, set().union(*settings)))
    return [{key: value for key, value in own.items() if key not in implied} for own in settings]
