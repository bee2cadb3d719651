"""Work that only some rows of a batch need. Finding them costs a GPU one synchronisation, however many they are."""

from collections.abc import Callable

import torch

from relrir_torch.randomness import Draws


def chosen_rows(is_chosen: torch.Tensor, draws: Draws) -> tuple[torch.Tensor, Draws]:
    """The places (n,) in the batch at which `is_chosen` (batch, 1) holds, and those rows' random streams."""
    (places,) = is_chosen[:, 0].nonzero(as_tuple=True)
    return places, Draws(draws.seed, draws.rows[places])


def change_rows(
    values: torch.Tensor, is_chosen: torch.Tensor, draws: Draws, change: Callable[[torch.Tensor, Draws], torch.Tensor]
) -> torch.Tensor:
    """`values` (batch, ...), with `change(their values, their draws)` in the rows where `is_chosen` (batch, 1)."""
    places, own_draws = chosen_rows(is_chosen, draws)
    return values.index_copy(0, places, change(values[places], own_draws)) if len(places) else values
