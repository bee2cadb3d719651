"""Splitting rows into training, validation and test folds."""

from dataclasses import dataclass

import numpy as np
import torch

from relrir_torch.errors import require
from relrir_torch.generate.room import N_FOLDS
from relrir_torch.generate.rows import Rows
from relrir_torch.randomness import Draws


def take(rows: Rows, which: np.ndarray | slice) -> Rows:
    """Some rows of every column."""
    return {name: column[which] for name, column in rows.items()}


@dataclass(frozen=True)
class Split:
    """Masks over the rows, each of shape (rows,). Every row is in exactly one."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_for_run(folds: np.ndarray, run: int) -> Split:
    """Run k tests on fold k, validates on the next, and trains on the others."""
    present = np.unique(folds)
    require(len(present) >= 3, f"training needs at least three folds (or measured rooms), got {len(present)}")
    require(run < len(present), f"{run + 1} runs need as many folds, but there are {len(present)}")
    test, validation = folds == present[run], folds == present[(run + 1) % len(present)]
    return Split(~(test | validation), validation, test)


def floor_block_folds(position_m: np.ndarray, seed: int) -> np.ndarray:
    """Folds of whole 1 m floor blocks, dealt out in random order, for positions (rows, 3)."""
    blocks, block = np.unique(np.floor(position_m[:, :2]), axis=0, return_inverse=True)
    order = Draws(seed, torch.arange(len(blocks))).uniform("floor block")[:, 0].argsort().argsort().numpy()
    return order[block] % N_FOLDS
