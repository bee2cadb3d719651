"""A batch of row indices in, data set rows out, all on one device."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

from relrir_torch.device.batches import keep_freed_memory
from relrir_torch.features.column import Values
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.row_source import Recordings
from relrir_torch.generate.simulation import SIMULATED, SOUND_STEPS
from relrir_torch.pair import check_finite
from relrir_torch.rows import Rows


def generate_rows(
    recipe: Recipe,
    rows: Sequence[int],
    device: torch.device | str = "cpu",
    columns: Collection[str] | None = None,
    sound: dict[str, Any] | None = None,
) -> Rows:
    """The rows with these indices, as arrays. docs/data.md lists the columns.

    By default they have the standard columns and the recipe's own features. Only the columns leave `device`.

    Args:
        sound: To simulate these rows only once for recipes that differ in nothing but their estimator, give each call
            the same dictionary, which starts empty.
    """
    made = generate_columns(recipe, rows, columns or (*recipe.standard_columns, *recipe.features), device, sound)
    return {name: each.cpu().numpy() if isinstance(each, torch.Tensor) else each for name, each in made.items()}


def generate_columns(
    recipe: Recipe,
    rows: Sequence[int],
    names: Collection[str],
    device: torch.device | str = "cpu",
    sound: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """The named columns as tensors on `device`, and `clips` as an array. Only what they need is computed."""
    recipe.check_columns(names)
    keep_freed_memory()
    made: dict[str, Any]
    if isinstance(recipe.room, Recordings):
        read = recipe.room.read_rows(rows, recipe.preprocessing, names)
        made = {name: read[name] if name == "clips" else torch.as_tensor(read[name], device=device) for name in names}
    else:
        index = torch.tensor(rows, dtype=torch.int64, device=device)
        made = Values(
            recipe.columns | SIMULATED, recipe=recipe, preprocessing=recipe.preprocessing, row=index, **sound or {}
        )
    numbers = {name: made[name] for name in names if name != "clips" and made[name].is_floating_point()}
    check_finite(**numbers)
    columns = {name: made[name].detach().float().contiguous() if name in numbers else made[name] for name in names}
    if sound is not None:
        sound |= {step: made[step] for step in SOUND_STEPS if step in made}
    return columns
