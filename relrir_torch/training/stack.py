"""Training many small dense networks at once, as one stack of batched matrices.

A step of such a network is too little work to outweigh the calls that start it. In a stack, one call serves them all.
Each network has its own rows, batches, learning rate and stopping, and follows the course that `fit_network` would give
it alone, up to rounding. This module uses neither Lightning nor `torch.optim`, which take longer to import than the
stack takes to train.
"""

import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.nn.utils.rnn import pad_sequence

from relrir_torch.data.loaders import count_batches
from relrir_torch.progress import ProgressBar
from relrir_torch.training.checkpoint_files import read_checkpoint, write_checkpoint
from relrir_torch.training.run import TrainingRun
from relrir_torch.training.settings import ADAM_EPS, PLATEAU_EPOCHS, PLATEAU_FACTOR, PLATEAU_SHARE

_BETAS = (0.9, 0.999)  # Adam's, as in torch
_SAVING_INTERVAL_S = 2.0  # An epoch can be shorter than writing its checkpoints.
Examples = tuple[torch.Tensor, torch.Tensor]  # inputs (rows, inputs) and wanted outputs (rows, outputs)


@dataclass(frozen=True, kw_only=True)
class Member:
    """One network of a stack. It learns with Adam on the mean square error.

    Attributes:
        network: Its parameters are the weight and bias of each linear layer in turn. A SiLU lies between two layers.
            All members have the same shapes.
        shuffling: The state of the generator that orders its batches.
        patience: Like the settings beside it, as in `TrainingSettings`.
    """

    network: nn.Module
    train: Examples
    validation: Examples
    shuffling: torch.Tensor
    run: TrainingRun
    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int

    @property
    def checkpoint(self) -> Path | None:
        """A job may be resumed with settings that need Lightning, whose checkpoints hold other things."""
        return self.run.checkpoint and self.run.checkpoint.with_suffix(".stack.ckpt")


@dataclass
class _State:
    """All that a member needs to go on, which is also its checkpoint.

    Attributes:
        adam: The weights, and the means of their gradients and squared gradients, shape (3, weights).
        best: The weights with the least validation loss, shape (weights,).
        curve: The validation loss of each epoch.
    """

    adam: torch.Tensor
    best: torch.Tensor
    shuffling: torch.Tensor
    n_steps: int = 0
    curve: list[float] = field(default_factory=list)


def fit_stack(members: Sequence[Member], device: torch.device) -> list[list[float]]:
    """Train each network in place, and leave it with its best weights. Returns each one's validation losses."""
    states = [_first_state(member) for member in members]
    stack, saved_at = _Stack(members, device), time.monotonic()
    with ProgressBar(desc=f"training {len(members)} network(s)", unit="epoch", leave=False, delay=2) as bar:
        while active := [place for place, state in enumerate(states) if not _has_ended(members[place], state.curve)]:
            stack.train_epoch(active, [states[place] for place in active])
            # All are saved together, so that a resumed stack has the same members and rounds in the same way.
            has_shrunk = any(_has_ended(members[place], states[place].curve) for place in active)
            if has_shrunk or time.monotonic() >= saved_at + _SAVING_INTERVAL_S:
                for place in active:
                    if path := members[place].checkpoint:
                        write_checkpoint(path, vars(states[place]))
                saved_at = time.monotonic()
            bar.update()
    for member, state in zip(members, states, strict=True):
        vector_to_parameters(state.best.cpu(), member.network.parameters())
        for parameter in member.network.parameters():
            parameter.data = parameter.data.clone()  # A saved model's tensors must not share their memory.
    return [member.run.checked_curve(state.curve) for member, state in zip(members, states, strict=True)]


def _first_state(member: Member) -> _State:
    if saved := member.checkpoint and read_checkpoint(member.checkpoint):
        print(f"{member.run.name}: resuming after epoch {len(saved['curve'])}", file=sys.stderr)
        return _State(**saved)
    weights = parameters_to_vector(member.network.parameters()).detach()
    return _State(torch.stack([weights, *torch.zeros(2, len(weights))]), weights, member.shuffling)


def _has_ended(member: Member, curve: list[float]) -> bool:
    if not curve:
        return False
    n_stalled = len(curve) - 1 - curve.index(min(curve))
    return not math.isfinite(curve[-1]) or len(curve) >= member.max_epochs or n_stalled >= member.patience


def _learning_rate(member: Member, curve: list[float]) -> float:
    """The rate of the epoch after those validation losses."""
    rate, least, n_stalled = member.learning_rate, math.inf, 0
    for loss in curve:
        least, n_stalled = (loss, 0) if loss < least * (1 - PLATEAU_SHARE) else (least, n_stalled + 1)
        if n_stalled > PLATEAU_EPOCHS:
            rate, n_stalled = rate * PLATEAU_FACTOR, 0
    return rate


class _Stack:
    """The members' rows on the device, and the arithmetic of an epoch."""

    def __init__(self, members: Sequence[Member], device: torch.device) -> None:
        self.members, self.device = members, device
        self.shapes = [parameter.shape for parameter in members[0].network.parameters()]
        self.train = _padded([member.train for member in members], device)
        self.validation = _padded([member.validation for member in members], device)

    def train_epoch(self, places: list[int], states: list[_State]) -> None:
        """Advance the states of the members at those places by one epoch."""
        members = [self.members[place] for place in places]
        rates = [_learning_rate(member, state.curve) for member, state in zip(members, states, strict=True)]
        adam = torch.stack([state.adam.to(self.device) for state in states], 1)
        orders = [_batches(member, state) for member, state in zip(members, states, strict=True)]
        step_losses = self._take_steps(adam, places, orders, rates, [state.n_steps for state in states])
        validation_losses = self._validate(adam[0], places)
        for number, (member, state) in enumerate(zip(members, states, strict=True)):
            state.adam, state.n_steps = adam[:, number].clone(), state.n_steps + len(orders[number])
            if validation_losses[number] < min(state.curve, default=math.inf):
                state.best = state.adam[0]
            metrics = {
                "epoch": float(len(state.curve)),
                "learning_rate": rates[number],
                "training_loss": float(step_losses[: len(orders[number]), number].mean()),
                "validation_loss": validation_losses[number],
            }
            state.curve.append(validation_losses[number])
            member.run.log(metrics, state.n_steps)

    def _take_steps(
        self, adam: torch.Tensor, places: list[int], orders: list[torch.Tensor], rates: list[float], n_steps: list[int]
    ) -> torch.Tensor:
        """Update `adam` (3, members, weights) with each member's `_batches`. Returns the losses (steps, members)."""
        rows = _side_by_side(orders).to(self.device)
        is_row = rows >= 0
        shares = is_row / is_row.sum(-1, keepdim=True).clamp(min=1)
        inputs, wanted = (each[torch.tensor(places, device=self.device)[:, None], rows] for each in self.train)
        factors = _adam_factors(is_row.any(-1), rates, n_steps)
        weights, mean, mean_square = adam
        layers, losses = [each.requires_grad_() for each in self._layers(weights.data)], []
        for step, (mean_share, square_share, root_scale, step_size) in enumerate(factors):
            with torch.enable_grad():
                loss = (_square_errors(layers, inputs[step], wanted[step]) * shares[step]).sum(-1)
                parts = torch.autograd.grad(loss.sum(), layers)
            gradient = torch.cat([part.flatten(1) for part in parts], 1)
            mean.lerp_(gradient, mean_share)
            mean_square.lerp_(gradient.square_(), square_share)
            weights.addcdiv_(mean * step_size, mean_square.sqrt().mul_(root_scale).add_(ADAM_EPS), value=-1)
            losses.append(loss.detach())
        return torch.stack(losses).cpu()

    def _validate(self, weights: torch.Tensor, places: list[int]) -> list[float]:
        errors = _square_errors(self._layers(weights), *(each[places] for each in self.validation)).cpu()
        counts = [len(self.members[place].validation[0]) for place in places]
        return [float(each[:count].mean()) for each, count in zip(errors, counts, strict=True)]

    def _layers(self, weights: torch.Tensor) -> list[torch.Tensor]:
        """Views of `weights` (members, weights), one for each parameter."""
        parts = weights.split([shape.numel() for shape in self.shapes], 1)
        return [part.unflatten(1, shape).detach() for part, shape in zip(parts, self.shapes, strict=True)]


def _padded(examples: Sequence[Examples], device: torch.device) -> list[torch.Tensor]:
    """Inputs and wanted outputs, each of shape (members, most rows, values)."""
    return [pad_sequence(list(each), batch_first=True).to(device) for each in zip(*examples, strict=True)]


def _batches(member: Member, state: _State) -> torch.Tensor:
    """The rows of the next epoch's batches, shape (steps, batch). Shorter batches end in -1."""
    generator, n_rows = torch.Generator().set_state(state.shuffling), len(member.train[0])
    batches = torch.randperm(n_rows, generator=generator).tensor_split(count_batches(n_rows, member.batch_size))
    state.shuffling = generator.get_state()
    return pad_sequence(list(batches), batch_first=True, padding_value=-1)


def _side_by_side(orders: list[torch.Tensor]) -> torch.Tensor:
    """The members' `_batches` in the shape (most steps, members, largest batch), filled up with -1."""
    width = max(order.shape[1] for order in orders)
    widened = [nn.functional.pad(order, (0, width - order.shape[1]), value=-1) for order in orders]
    return pad_sequence(widened, padding_value=-1)


def _adam_factors(has_batch: torch.Tensor, rates: list[float], n_steps: list[int]) -> torch.Tensor:
    """What Adam multiplies by (Kingma and Ba, 2015, algorithm 1), shape (steps, 4, members, 1).

    They are the shares of the new gradient in its two means, the correction of the second one's root, and the corrected
    step size. A member stands still where `has_batch` (steps, members) is false.
    """
    moves, (first, second) = has_batch.double(), _BETAS
    count = moves.cumsum(0) + moves.new_tensor(n_steps)
    step_size = moves * moves.new_tensor(rates) / (1 - first**count)
    factors = [moves * (1 - first), moves * (1 - second), (1 - second**count).rsqrt(), step_size]
    return torch.stack(factors, 1)[..., None].float()


def _square_errors(layers: list[torch.Tensor], inputs: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Each row's mean over its outputs, shape (members, rows)."""
    values = inputs
    for number, (weight, bias) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        values = torch.baddbmm(bias[:, None], nn.functional.silu(values) if number else values, weight.mT)
    return (values - wanted).square().mean(-1)
