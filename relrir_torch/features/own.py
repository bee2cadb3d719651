"""Columns that users write themselves."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import torch

from relrir_torch.errors import InputError, require
from relrir_torch.features.column import Column, Storage, all_needs
from relrir_torch.features.columns import COLUMNS, STEPS, VOLUME_COLUMN
from relrir_torch.features.preprocessing import Feature
from relrir_torch.pair import check_finite

_DEFAULT_NEEDS = ("response", "pair")
# The simulation and the recordings take these steps too, though no feature may ask for them.
_INNER_STEPS = ("recipe", "draws", "heard", "alignment", "timed_truth", "identified", "loudest")
# Shards and tables use the other names.
_RESERVED_NAMES = (*STEPS, *_INNER_STEPS, "made_on", "key", "format_version", "file", "x_m", "y_m", "z_m")
_TRUTHS = ("scenes", "true_response", VOLUME_COLUMN)  # Like a label, these would give an answer away.


def columns_with(features: Mapping[str, Feature]) -> dict[str, Column]:
    """The built-in columns and these own ones. Raises unless each is a named function of things that exist."""
    for name, feature in features.items():
        require(name.isidentifier(), f"a feature cannot be called {name!r}: use letters, digits and underscores")
        require(
            name not in (*COLUMNS, *_RESERVED_NAMES),
            f"a feature cannot be called {name!r}, since a built-in column or step is",
        )
        require(
            callable(feature) and hasattr(feature, "__qualname__"),
            f"features.{name} must be a function of (response, pair), got {feature!r}",
        )
        for need in _needs(feature):
            require(need in (*COLUMNS, *STEPS, *features), f"the feature {name} needs {need!r}, which is no column")
    try:
        order = list(TopologicalSorter({name: _needs(each) for name, each in features.items()}).static_order())
    except CycleError as error:
        raise InputError(f"these features need each other: {', '.join(error.args[1][1:])}") from error
    columns = dict(COLUMNS)
    for name in order:
        if name in features:
            columns[name] = _own_column(name, features[name], columns)
    return columns


def needed_features(features: Mapping[str, Feature], names: Iterable[str]) -> dict[str, Feature]:
    """Those of the features that it takes to compute the named columns."""
    needed = all_needs(columns_with(features), names)
    return {name: feature for name, feature in features.items() if name in needed}


def _needs(feature: Feature) -> tuple[str, ...]:
    needs = getattr(feature, "needs", None) or _DEFAULT_NEEDS
    return (needs,) if isinstance(needs, str) else tuple(needs)


def _own_column(name: str, feature: Feature, columns: Mapping[str, Column]) -> Column:
    """It needs the clock and the gains if what it reads does, unless it sets `sees_delay` or `sees_level` to False."""
    needs = _needs(feature)
    read = [columns.get(need, COLUMNS["response"]) for need in needs]  # A step may hold all that a response does.
    return Column(
        functools.partial(_checked_values, name, feature),
        ("row", *needs),
        Storage.SEPARATE,
        is_scalar=False,  # as far as is known before it has run
        is_large=True,
        is_label=any(each.is_label for each in read) or any(need in _TRUTHS for need in needs),
        needs_clock=getattr(feature, "sees_delay", any(each.needs_clock for each in read)),
        needs_gain=getattr(feature, "sees_level", any(each.needs_gain for each in read)),
    )


@torch.no_grad()
def _checked_values(name: str, feature: Feature, row: torch.Tensor, *needs: Any) -> torch.Tensor:
    values = torch.as_tensor(feature(*map(_copy, needs)), dtype=torch.float32, device=row.device)
    require(
        values.shape[:1] == row.shape and values.numel(),
        f"the feature {name} must return shape (batch, ...) = ({len(row)}, ...), got {tuple(values.shape)}",
    )
    check_finite(**{f"the feature {name}": values.reshape(len(row), -1)})
    return values


def _copy(value: Any) -> Any:
    """A feature that works in place must not change what the other columns read."""
    if is_dataclass(value) and not isinstance(value, type):
        tensors = {name: each.clone() for name, each in vars(value).items() if isinstance(each, torch.Tensor)}
        return replace(value, **tensors)
    return value.clone() if isinstance(value, torch.Tensor) else value
