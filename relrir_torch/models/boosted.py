"""The paper's XGBoost regressor, section 2.3."""

import itertools
import json
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from relrir_torch.errors import InputError, require
from relrir_torch.models.base import (
    Fit,
    Lesson,
    Prediction,
    Predictor,
    Weights,
    all_positive,
    standardised,
    standardiser,
)
from relrir_torch.models.tabular import TabularModel
from relrir_torch.models.trees import Trees
from relrir_torch.progress import ProgressBar
from relrir_torch.rows import Columns, Rows
from relrir_torch.targets import Positive
from relrir_torch.training.run import TrainingRun

_LOGGED_ROUNDS = 10  # W&B gets one round in so many, because logging one takes as long as fitting it.


def _n_threads() -> int:
    """On macOS, XGBoost and torch each bring an OpenMP runtime, and the threads of the second one crash."""
    return 1 if sys.platform == "darwin" else torch.get_num_threads()


def load_xgboost() -> Any:
    """The `xgboost` module, ready for use in this thread. It is slow to import, and other models do without it."""
    try:
        import xgboost
    except (ImportError, ValueError) as error:  # The latter is XGBoost's own, when its library does not load.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"XGBoost cannot be loaded: {cause}. It needs the package xgboost and OpenMP (macOS: brew install libomp; "
            "Debian: apt install libgomp1). Other models, such as model=dnn, do without it"
        ) from error
    if sys.platform == "darwin":
        torch_threads = torch.get_num_threads()
        xgboost.set_config(nthread=_n_threads())  # Reading data or a model ignores a booster's own setting.
        torch.set_num_threads(torch_threads)  # Where the two share one runtime, as under conda, torch keeps its own.
    return xgboost


@dataclass(frozen=True)
class _Candidate:
    """One point of the grid, fitted.

    Attributes:
        error: The target's metric on the validation rows.
        losses: XGBoost's own after each round, by the name that W&B shows.
    """

    error: float
    fit: Fit
    losses: dict[str, list[float]]


def _stopper(is_stopped: threading.Event) -> Any:
    """An XGBoost callback that ends a fit once the event is set. Ctrl-C itself reaches only the main thread."""

    class Stopper(load_xgboost().callback.TrainingCallback):  # type: ignore[misc]
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            return is_stopped.is_set()

    return Stopper()


def _log_rounds(run: TrainingRun, candidates: Sequence[_Candidate]) -> None:
    """The grid's points follow each other on one axis of steps."""
    first_step = 0
    for candidate in candidates:
        n_rounds = len(candidate.losses["validation_loss"])
        for number in [*range(0, n_rounds - 1, _LOGGED_ROUNDS), n_rounds - 1]:
            losses = {name: curve[number] for name, curve in candidate.losses.items()}
            run.log(losses | {"round": number}, first_step + number)
        first_step += n_rounds


@dataclass(frozen=True, kw_only=True)
class Xgboost(TabularModel):
    """Boosted trees on standardised features, with MSE and early stopping.

    `max_depth`, `learning_rate` and `log_target` span the grid. The point with the lowest error on the validation
    rows is kept. `log_target` takes the MSE of log distance, which weighs near and far positions as Eq. (11) does.
    It applies to any `Positive` target. All others are learnt through their transform.
    """

    max_depth: tuple[int, ...] = (4, 6, 8)
    learning_rate: tuple[float, ...] = (0.06,)
    log_target: tuple[bool, ...] = (False, True)
    subsample: float = 0.7
    patience: int = 5
    max_rounds: int = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.max_depth and self.learning_rate and self.log_target, "the XGBoost grid is empty")
        require(
            all_positive(*self.max_depth, *self.learning_rate, self.patience, self.max_rounds)
            and 0 < self.subsample <= 1,
            "XGBoost's settings must be positive, and subsample at most 1",
        )

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        return self.learn_together([Lesson(train, validation, seed, self.run)], device)[0]

    def learns_together(self, run: TrainingRun) -> bool:
        return type(self) is Xgboost  # A subclass may have a `learn` of its own.

    def learn_together(self, lessons: Sequence[Lesson], device: torch.device) -> list[Fit]:
        """A tree on a few features is too little work for several threads, so each thread fits trees of its own."""
        load_xgboost()
        transforms = self.log_target if isinstance(self.target, Positive) else (True,)
        n_at_once = min(_n_threads(), len(lessons) * len(transforms)) if device.type == "cpu" else 1
        settings = {"device": str(device), "nthread": _n_threads() // n_at_once}
        pool, is_stopped, fits = ThreadPoolExecutor(n_at_once), threading.Event(), []
        try:
            searches = [
                [pool.submit(self._candidates, lesson, each, settings, is_stopped) for each in transforms]
                for lesson in lessons
            ]
            for lesson in ProgressBar(lessons, "fitting XGBoost", unit="run", leave=False, delay=2):
                candidates = [candidate for search in searches.pop(0) for candidate in search.result()]
                _log_rounds(lesson.run, candidates)
                fits.append(min(candidates, key=lambda candidate: candidate.error).fit)
        finally:
            is_stopped.set()
            pool.shutdown(cancel_futures=True)
        return fits

    def _candidates(
        self, lesson: Lesson, log_target: bool, settings: dict[str, Any], is_stopped: threading.Event
    ) -> list[_Candidate]:
        """The grid's points with that `log_target`. They share one copy of the rows, whose bins are found once."""
        xgboost, target, validation = load_xgboost(), self.target, lesson.validation
        scaling = standardiser(self.feature_matrix(lesson.train))
        encode = target.encode if log_target else torch.as_tensor
        learning, watched = (
            xgboost.DMatrix(
                self.inputs(scaling, rows),
                encode(torch.tensor(rows[target.column]).float()).numpy(),
                nthread=settings["nthread"],
            )
            for rows in (lesson.train, validation)
        )
        settings = settings | {"objective": "reg:squarederror", "subsample": self.subsample, "seed": lesson.seed}
        candidates = []
        for depth, rate in itertools.product(self.max_depth, self.learning_rate):
            history: dict[str, Any] = {}
            booster = xgboost.train(
                settings | {"max_depth": depth, "eta": rate},
                learning,
                self.max_rounds,
                evals=[*([(learning, "training_loss")] if lesson.run.wandb_run else []), (watched, "validation_loss")],
                callbacks=[xgboost.callback.EarlyStopping(rounds=self.patience), _stopper(is_stopped)],
                evals_result=history,
                verbose_eval=False,
            )
            # Given no usable GPU, XGBoost only warns and carries on with the CPU.
            asked, used = settings["device"], json.loads(booster.save_config())["learner"]["generic_param"]["device"]
            require(
                used.startswith(torch.device(asked).type), f"XGBoost cannot use {asked}: install a CUDA build of it"
            )
            best = booster[: booster.best_iteration + 1]  # predict would use the rounds after the best too
            best.set_param({"device": "cpu"})
            trees = torch.frombuffer(best.save_raw("ubj"), dtype=torch.uint8)
            weights = scaling | {"trees": trees, "log_target": torch.tensor(log_target)}
            error = target.metric(self.infer(weights, validation), validation[target.column]).mean()
            chosen = {"max_depth": depth, "learning_rate": rate, "log_target": log_target}
            losses = {name: each["rmse"] for name, each in history.items()}
            report = {"device": used, "chosen": chosen, "curve": losses["validation_loss"]}
            candidates.append(_Candidate(error, Fit(weights, report), losses))
        return candidates

    def inputs(self, weights: Weights, rows: Rows) -> np.ndarray:
        """What the trees see, shape (rows, features)."""
        return standardised(self.feature_matrix(rows), weights).numpy()

    @staticmethod
    def booster(weights: Weights) -> Any:
        """The trees as an `xgboost.Booster`."""
        return load_xgboost().Booster({"nthread": _n_threads()}, model_file=bytearray(weights["trees"].numpy()))

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        output = self.booster(weights).inplace_predict(self.inputs(weights, rows))
        return self.target.decode(torch.tensor(output)).numpy() if weights["log_target"] else output

    def predictor(self) -> Predictor:
        trees, takes_log = Trees.of(self.booster(self.weights)), bool(self.weights["log_target"])

        def predict(columns: Columns) -> Prediction:
            output = trees(standardised(self.feature_matrix(columns), self.weights))
            return Prediction(self.target.decode(output) if takes_log else output)

        return predict
