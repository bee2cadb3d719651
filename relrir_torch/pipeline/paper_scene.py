"""Whether a scene is one of the paper's, so that the paper's figures may stand beside its results."""

from typing import Any

from relrir_torch.generate import PAPER_ROOMS, InaudibleProbe, Recipe, Speech, WhiteNoise
from relrir_torch.report import paper

# The paper does not say how its walls follow from the T60, and it used gpuRIR.
_FREE_ROOM_SETTINGS = ("t60_model", "simulator")


def paper_errors_pct(recipe: Recipe) -> dict[str, dict[str, float]]:
    """The paper's `mean` and `variance` by method; empty unless the recipe is one of its scenes."""
    scene = paper_scene(recipe.identity())
    return paper.errors_pct(*scene) if scene else {}


def paper_scene(identity: dict[str, Any]) -> tuple[str, str] | None:
    """The paper's names for the room and the signal of a recipe's identity, or None for any other scene.

    Every setting must be as docs/settings.md gives it, except the seed, the corpus, the simulator and the
    formula for the walls.
    """
    # No corpus is read: only the settings are compared.
    signals = WhiteNoise(), Speech(corpus=None), InaudibleProbe()  # type: ignore[arg-type]
    for room in PAPER_ROOMS.values():
        for signal in signals:
            if _is_kind(identity["signal"], signal) and _is_kind(identity["room"], room):
                papers = Recipe(room=room, signal=signal)
                if _scene(identity, papers.n_taps) == _scene(papers.identity(), papers.n_taps):
                    return room.name, signal.name
    return None


def _is_kind(description: Any, example: object) -> bool:
    return isinstance(description, dict) and description.get("kind") == type(example).__name__


def _scene(identity: dict[str, Any], default_n_taps: int) -> dict[str, Any]:
    """An identity without the settings that are free."""
    return _without(identity, "seed", "generator_version") | {
        "room": _without(identity["room"], *_FREE_ROOM_SETTINGS),
        "signal": _without(identity["signal"], "corpus"),
        "estimator": {"n_taps": default_n_taps} | identity["estimator"],
    }


def _without(settings: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}
