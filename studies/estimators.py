"""One table of misalignment, distance error and cost for every estimator."""

from relrir_torch.benchmarks.estimators import estimator_costs
from relrir_torch.device import resolve_device
from studies.context import Context, Figures
from studies.networks import SIGNALS

NAMES = ("ipnlms", "nlms", "ipmdf", "wiener", "oracle")


def estimators(context: Context) -> Figures:
    """Accuracy in the small room with every position tested once."""
    table: Figures = {}
    for name in NAMES:
        for signal, overrides in SIGNALS.items():
            command = f"room=small {overrides} estimator={name} n_positions=600 n_runs=10 model=xgboost"
            table.setdefault(name, {})[signal] = context.train(command)[0]
    return table


def estimator_cost(context: Context) -> Figures:
    """Run this on an idle machine."""
    return estimator_costs(resolve_device("auto"))
