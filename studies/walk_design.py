"""What each kind of evidence adds to a walk's scale, and whether a trained sequence model weighs it better."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from relrir_torch.applications.tracking.delay import DEFAULT_RANGE_M
from relrir_torch.applications.tracking.walk.posterior import Candidates
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.recorded import HeardWalk
from relrir_torch.generate.walks import Gait
from relrir_torch.progress import ProgressBar
from studies.context import BySize, Context, Figures
from studies.everyday_walks import DESIGN_SEED, draw_walks, hear
from studies.scoring import mean_figures
from studies.walk_scale import WALKS_PER_ROOM, over_walks, track_figures

N_WALKS = BySize(published=160, tiny=4)  # Three quarters train the sequence model, and the rest compare the methods.
N_EPOCHS = BySize(published=12, tiny=1)
FIXED = {"level": ("level",), "level_and_ratios": ("level", "ratios"), "all": ("level", "ratios", "echoes")}
_WIDTH = 16
_LEARNING_RATE = 5e-3
_LABEL_SPREAD = 0.04  # Candidates whose level is about this near to the true one count as right.


class _Walk(NamedTuple):
    heard: HeardWalk
    candidates: Candidates
    time_s: np.ndarray
    true_m: np.ndarray


class SequenceModel(nn.Module):
    """Reads the rests in order, once for each candidate, and gives that candidate's log likelihood.

    It takes the place of the fixed likelihood of the ratios, and may correct the level's and the echoes'.
    """

    def __init__(self) -> None:
        super().__init__()
        self.rests = nn.GRU(5, _WIDTH, batch_first=True)
        self.head = nn.Sequential(nn.Linear(_WIDTH + 1, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 1))

    def forward(self, candidates: Candidates) -> torch.Tensor:
        """Shape (drifts, biases)."""
        readings, terms = (
            candidates.readings,
            {name: torch.tensor(each).float() for name, each in candidates.terms.items()},
        )
        assert readings
        log_m, (answer, low, high) = candidates.log_m, readings.answers.T
        from_level = log_m - candidates.level[..., None]
        misses = readings.relative - readings.relative.mean() - from_level
        inputs = np.stack(np.broadcast_arrays(log_m, from_level, misses, answer - log_m, high - low), -1)
        summary = self.rests(torch.tensor(inputs).float().flatten(0, 1))[0].mean(1).unflatten(0, log_m.shape[:2])
        learnt = self.head(torch.cat([summary, terms["echoes"][..., None]], -1))[..., 0]
        return terms["level"] + terms["echoes"] + learnt


def walk_design(context: Context) -> Figures:
    """The figures in the development rooms, and on the design seed's walks that have a rest."""
    simulated = []
    for walk in ProgressBar(
        list(draw_walks(context, DESIGN_SEED, Gait(), context.sized(N_WALKS))), "walks", leave=False
    ):
        if (heard := hear(*walk.record())) and heard.evidence.rests:
            time_s = np.array([each.time_s for each in heard.pseudoranges])
            simulated.append(_weighed(heard, time_s, walk.distance_m(time_s).numpy()))
    n_trained = 3 * len(simulated) // 4
    model = trained(simulated[:n_trained], context.sized(N_EPOCHS))

    recordings = replace(context.recordings.development(), walks_per_room=context.sized(WALKS_PER_ROOM))
    rooms: dict[str, list[_Walk]] = {}
    for case, heard in recordings.map_walks(lambda *both: both):
        if heard and heard.evidence.rests:
            rooms.setdefault(case.room, []).append(_weighed(heard, case.middles_s, case.distances_m))

    def figures(walks: list[_Walk], method: str) -> Figures:
        return over_walks([_figures(walk, method, model) for walk in walks])

    return {"n_trained": n_trained, "n_simulated": len(simulated) - n_trained} | {
        method: {
            "simulated": figures(simulated[n_trained:], method),
            "development": mean_figures([figures(walks, method) for walks in rooms.values()]),
        }
        for method in (*FIXED, "sequence_model")
    }


def _weighed(heard: HeardWalk, time_s: np.ndarray, true_m: np.ndarray) -> _Walk:
    candidates = Candidates.of(heard.evidence, RestReader()(heard.evidence.rests), DEFAULT_RANGE_M)
    return _Walk(heard, candidates, time_s, true_m)


def trained(walks: list[_Walk], n_epochs: int) -> SequenceModel:
    """By the cross-entropy between its posterior and the candidates that have the true level."""
    torch.manual_seed(0)
    model = SequenceModel()
    optimiser = torch.optim.AdamW(model.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, n_epochs * len(walks))
    for _ in range(n_epochs):
        for walk in (walks[index] for index in torch.randperm(len(walks))):
            assert walk.candidates.readings
            rests_s = [rest.time_s for rest in walk.candidates.readings.rests]
            misses = walk.candidates.level - np.log(np.interp(rests_s, walk.time_s, walk.true_m)).mean()
            label = torch.tensor(-((misses / _LABEL_SPREAD) ** 2) / 2).flatten().softmax(0)
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(walk.candidates).flatten(), label).backward()
            optimiser.step()
            schedule.step()
    return model


@torch.no_grad()
def _figures(walk: _Walk, method: str, model: SequenceModel) -> Figures:
    candidates = walk.candidates
    log_p = (
        np.sum([candidates.terms[name] for name in FIXED[method]], 0) if method in FIXED else model(candidates).numpy()
    )
    return track_figures(walk.heard, candidates.scale(log_p), walk.time_s, walk.true_m)
