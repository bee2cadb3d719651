"""XGBoost's trees as tensors, so that an exported model needs no XGBoost."""

import json
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Trees:
    """Regression trees with one output. Each tensor has shape (trees, nodes), and a leaf is both its own children.

    Attributes:
        value: The threshold below which a row goes `left`, or a leaf's share of the answer.
        depth: Every row has reached a leaf after this many steps.
    """

    feature: torch.Tensor
    value: torch.Tensor
    left: torch.Tensor
    right: torch.Tensor
    base_score: float
    depth: int

    @classmethod
    def of(cls, booster: Any) -> Self:
        """From an `xgboost.Booster`."""
        learner = json.loads(booster.save_raw("json"))["learner"]
        feature, value, left, right = (
            pad_sequence([torch.tensor(tree[name]) for tree in learner["gradient_booster"]["model"]["trees"]], True)
            for name in ("split_indices", "split_conditions", "left_children", "right_children")
        )
        left, right = (each.where(each > 0, torch.arange(each.shape[1])) for each in (left, right))
        (base_score,) = json.loads(learner["learner_model_param"]["base_score"])
        # XGBoost's text indents each node by its depth.
        depth = max(line.count("\t") for tree in booster.get_dump() for line in tree.splitlines())
        return cls(feature, value.float(), left, right, base_score, depth)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        """From (batch, features) to (batch,)."""
        node = self.left.new_zeros(len(self.left), len(inputs))
        for _ in range(self.depth):
            goes_left = inputs.T.gather(0, self.feature.gather(1, node)) < self.value.gather(1, node)
            node = self.left.gather(1, node).where(goes_left, self.right.gather(1, node))
        return self.value.gather(1, node).sum(0) + self.base_score
