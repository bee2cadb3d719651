"""The estimators of the relative response, compared by misalignment, distance error and cost."""

from benchmarks.estimators import estimator_costs
from relrir_torch.device import resolve_device
from relrir_torch.generate import generate_rows
from relrir_torch.pipeline.experiment import MIN_POSITIONS
from studies.context import SIGNALS, BySize, Context, Figures

ESTIMATORS = ("ipnlms", "nlms", "ipmdf", "wiener", "bayes", "oracle")
# Ten runs test each of the ten folds, and so every position, once.
SCALE = BySize(published="n_positions=600 n_runs=10", tiny=f"n_positions={MIN_POSITIONS} n_runs=1 signal.duration_s=2")
N_NOISY_POSITIONS = BySize(published=100, tiny=1)
N_TIMED_TAPS = BySize(published=20_000, tiny=1024)  # the length of the paper's filter


def estimators(context: Context) -> Figures:
    """Each estimator's misalignment in the small room, and the error of XGBoost on the features that it gives."""
    scale = context.sized(SCALE)
    return {
        name: {
            signal: context.train(f"room=small {played} estimator={name} {scale} model=xgboost")[0]
            for signal, played in SIGNALS.items()
        }
        for name in ESTIMATORS
    }


def misalignment_in_noise(context: Context) -> Figures:
    """The mean NPM in the small room at two SNRs. All estimators hear the same rows."""
    scene = f"room=small n_positions={context.sized(N_NOISY_POSITIONS)} seed=26"

    def npm_db(overrides: str) -> float:
        recipe = context.dataset(f"{scene} {overrides}").recipe
        return float(
            generate_rows(recipe, range(context.sized(N_NOISY_POSITIONS)), columns=["npm_db"])["npm_db"].mean()
        )

    return {
        "scene": scene,
        "npm_db": {
            f"{signal}, {snr_db} dB": {
                name: npm_db(f"{played} snr_db={snr_db} estimator={name}") for name in ("ipnlms", "wiener", "bayes")
            }
            for signal, played in SIGNALS.items()
            for snr_db in (10, 30)
        },
    }


def estimator_cost(context: Context) -> Figures:
    """Each estimator's time for one row. Run this on an idle machine."""
    return estimator_costs(resolve_device("auto"), context.sized(N_TIMED_TAPS))
