"""One row of a recipe, to look at and to listen to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from relrir_torch.generate.pairs import SimulatedPairs, record
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rows import generate_columns


@dataclass(frozen=True)
class Example:
    """What `Recipe.example` and `Dataset.example` give. Each part is made when it is first read, without the cache.

    With an array, `far` and the responses have a microphone axis first. Recorded pairs have no `near` and `far` here,
    since those are in their files.
    """

    recipe: Recipe
    row: int

    @cached_property
    def _heard(self) -> SimulatedPairs:
        return record(self.recipe, torch.tensor([self.row]))

    @property
    def near(self) -> torch.Tensor:
        """What the near microphone recorded, shape (time,)."""
        return self._heard.pair.near[0]

    @property
    def far(self) -> torch.Tensor:
        """What the far microphone recorded, on its own clock and before any alignment. Shape (time,)."""
        return self._heard.pair.far[0]

    @property
    def sample_rate_hz(self) -> int:
        """The rate of `near` and `far`."""
        return self.recipe.signal.simulation_rate_hz

    @cached_property
    def distance_m(self) -> float:
        """The true distance."""
        return float(self.columns("distance_m")["distance_m"])

    @cached_property
    def response(self) -> torch.Tensor:
        """The estimated relative response, shape (taps,)."""
        return self.columns("response")["response"]

    def columns(self, *names: str) -> dict[str, Any]:
        """Its value in any columns of the recipe, such as `drr_db` or `room_size_m`."""
        return {name: column[0] for name, column in generate_columns(self.recipe, [self.row], names).items()}

    def __repr__(self) -> str:
        scene = f"{self.recipe.room.name} room, {self.recipe.signal.name}"
        return f"<Example: row {self.row}, {self.distance_m:.2f} m, {scene}>"
