"""What fitting each model costs, beside its library alone, and whether it learns."""

import functools
import importlib.util
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch

from benchmarks.scaling import GROWTH, PUBLISHED_SEED, Job, time_small_and_large
from relrir_torch.data.folds import split_for_run
from relrir_torch.generate import PAPER_ROOMS, Recipe, WhiteNoise, generate_rows
from relrir_torch.identify import Oracle
from relrir_torch.metrics import mean_error_pct
from relrir_torch.rows import Rows, join_rows, take

_SMALL_ROWS = 1000  # The small input has this many positions.
_ROWS_AT_ONCE = 100  # This many rows are generated at a time, which bounds the memory.
_SIGNAL_S = 1.0  # The rows hold true responses, which need no sound, so a short signal only makes them cheaper.
_LEARNT_SHARE = 0.75  # A model has learnt if its error is under this share of the error of guessing the mean distance.


def _bare_xgboost(model: Any, train: Rows, validation: Rows, device: torch.device) -> object:
    import xgboost

    report = model.fitted.report
    settings = {"max_depth": report["chosen"]["max_depth"], "eta": report["chosen"]["learning_rate"]}
    settings |= {"subsample": model.subsample, "device": str(device), "nthread": torch.get_num_threads()}
    data = xgboost.DMatrix(model.inputs(model.weights, train), train["distance_m"])
    return xgboost.train(settings, data, len(report["curve"]))


def _bare_loop(
    network: torch.nn.Module,
    predict: Callable[..., torch.Tensor],
    tensors: Sequence[torch.Tensor],
    batch_size: int,
    n_epochs: int,
    device: torch.device,
) -> float:
    """Train on log distance, the first of `tensors`, with no validation or schedule. Returns the last loss."""
    optimizer = torch.optim.AdamW(network.to(device).parameters(), fused=True)
    target, *inputs = (tensor.to(device) for tensor in tensors)
    for _ in range(n_epochs):
        for rows in torch.randperm(len(target)).to(device).tensor_split(math.ceil(len(target) / batch_size)):
            loss = (predict(*(each[rows] for each in inputs)) - target[rows]).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return float(loss.detach())


def _log_distance(rows: Rows) -> torch.Tensor:
    return torch.tensor(rows["distance_m"]).log()


def _bare_dnn(model: Any, train: Rows, validation: Rows, device: torch.device) -> object:
    network, inputs = model.network(), torch.tensor(np.stack([train[name] for name in model.features], -1))
    batch_size, n_epochs = model.rows_per_batch(len(inputs)), len(model.fitted.report["curve"])
    return _bare_loop(network, network, [_log_distance(train), inputs], batch_size, n_epochs, device)


def _bare_rirnet(model: Any, train: Rows, validation: Rows, device: torch.device) -> object:
    network = model.network(model.weights)
    tensors = [_log_distance(train), *model.training_columns(network, train)[1:]]
    return _bare_loop(
        network, lambda *batch: network.head(*batch)[:, 0], tensors, model.batch_size, model.epochs, device
    )


def _bare_nearest(model: Any, train: Rows, validation: Rows, device: torch.device) -> object:
    return torch.cdist(torch.tensor(validation["opening"]), torch.tensor(train["opening"])).argmin(-1)


def _bare_ridge(model: Any, train: Rows, validation: Rows, device: torch.device) -> object:
    profiles_db = train["profile_db"].reshape(len(train["profile_db"]), -1)
    return np.linalg.lstsq(profiles_db, np.log(train["distance_m"]))


@dataclass(frozen=True)
class _Contender:
    """One model, and the baseline beside which it is timed.

    Attributes:
        build: Makes the model at its defaults. It is given the package `relrir_torch.models`, which is imported late.
        libraries: What fitting the model imports.
        baseline: The least work that the same fit would take. It is given the fitted model.
        baseline_text: That work in words.
    """

    build: Callable[[ModuleType], Any]
    libraries: tuple[str, ...]
    baseline: Callable[[Any, Rows, Rows, torch.device], object]
    baseline_text: str


_BARE_LOOP_TEXT = "the same network and number of steps in a bare torch loop"
CONTENDERS = {
    "xgboost": _Contender(
        lambda models: models.Xgboost(),
        ("xgboost",),
        _bare_xgboost,
        "xgboost.train at the chosen one of six grid points",
    ),
    "dnn": _Contender(lambda models: models.DenseNetwork(), (), _bare_dnn, _BARE_LOOP_TEXT),
    "rirnet": _Contender(lambda models: models.RirNet(), ("pytorch_lightning",), _bare_rirnet, _BARE_LOOP_TEXT),
    "nearest": _Contender(
        lambda models: models.NearestNeighbour(), (), _bare_nearest, "torch.cdist from validation to training openings"
    ),
    "ridge": _Contender(
        lambda models: models.ProfileRidge(), (), _bare_ridge, "numpy.linalg.lstsq on the energy profiles"
    ),
}


def _installed_libraries() -> set[str]:
    """Which of the libraries that the models need are there. A bare GPU host may have none of them."""
    found = {
        "safetensors": importlib.util.find_spec("safetensors"),
        "xgboost": importlib.util.find_spec("xgboost"),
        "pytorch_lightning": importlib.util.find_spec("pytorch_lightning"),
        "tqdm": importlib.util.find_spec("tqdm"),
    }
    return {name for name, spec in found.items() if spec}


def labelled_rows(n_rows: int, device: torch.device, seed: int) -> Rows:
    """Positions in the small room, described by their true responses."""
    recipe = Recipe(room=PAPER_ROOMS["small"], signal=WhiteNoise(duration_s=_SIGNAL_S), estimator=Oracle(), seed=seed)
    batches = [range(n_rows)[start : start + _ROWS_AT_ONCE] for start in range(0, n_rows, _ROWS_AT_ONCE)]
    return join_rows([generate_rows(recipe, batch, device) for batch in batches])


def _fitting(contender: _Contender, rows: Rows, device: torch.device, times: int) -> Job:
    from relrir_torch import models

    n_rows = len(rows["fold"]) * times // GROWTH
    rows = take(rows, slice(n_rows))
    split = split_for_run(rows["fold"], 0)
    train, validation, test = (take(rows, mask) for mask in (split.train, split.validation, split.test))

    def judge(fitted: models.Model) -> dict[str, Any]:
        own_pct = mean_error_pct(fitted.predict_m(test), test["distance_m"])
        mean_pct = mean_error_pct(train["distance_m"].mean(), test["distance_m"])
        return {
            "device": fitted.fitted.report["device"] if fitted.fitted else None,
            "error_pct": own_pct,
            "mean_distance_error_pct": mean_pct,
            "right": own_pct < _LEARNT_SHARE * mean_pct,
        }

    model = contender.build(models)
    return Job(
        f"{n_rows} positions",
        lambda: model.fit(train, validation, device),
        lambda fitted: contender.baseline(fitted, train, validation, device),
        judge,
    )


def measure(
    device: torch.device, small_rows: int = _SMALL_ROWS, seed: int = PUBLISHED_SEED
) -> Iterator[tuple[str, Any]]:
    """Each model's result as it becomes known. `nearest` and `ridge` fit on the CPU whatever the device."""
    rows = functools.cache(functools.partial(labelled_rows, GROWTH * small_rows, device, seed))
    installed = _installed_libraries()
    for name, contender in CONTENDERS.items():
        # The models' package itself needs safetensors and tqdm, so it too is imported late.
        missing = [each for each in ("safetensors", "tqdm", *contender.libraries) if each not in installed]
        if missing:
            yield f"fit_{name}", {"skipped": f"not installed: {', '.join(missing)}"}
        else:
            make_job = functools.partial(_fitting, contender, rows(), device)
            yield f"fit_{name}", time_small_and_large(make_job, contender.baseline_text)
