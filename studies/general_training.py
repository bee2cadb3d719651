"""Training the general model's second network, in simulation alone. The study `general_scale` then sets its scale."""

from dataclasses import replace

import torch

from relrir_torch.models import load_model, save_model
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING
from studies.context import BySize, Context, Figures

# The lead shows the estimate's noise before the arrival, as aligning two recordings does. Aligning leaves no other
# trace in an echogram, so training saves that time. The filter ends where that of the shortest recording does.
SCENE = (
    "room=anything room.positions_per_room=1 room.bare_share=0.2 signal=anything signal.corpus=CORPUS "
    "devices=anything snr_db=25 noise.corpus=NOISE noise.share=0.2 noise.level_db=-15 noise.spread_db=15 "
    "estimator=bayes estimator.lead_taps=512 estimator.n_taps=8192"
)
SIZE = BySize(published="n_positions=50000", tiny="n_positions=20 trainer.max_epochs=1")
NETWORK = (
    "model=echonet model.echonet.reads_known_db=true model.echonet.input_noise=1.0 model.echonet.batch_size=128 "
    "model.echonet.epochs=16"
)
ABOUT = "the general model's network for any sound; see docs/general_model.md"


def training_overrides(context: Context, model: str = NETWORK) -> str:
    """The command line that trains the network, or another model on its rows."""
    return f"{SCENE} {model} {context.sized(SIZE)} n_runs=1 seed=1 logger=none"


def general_training(context: Context) -> Figures:
    """Run `scripts/train.py`, and save its network in `model_dir` for use on recordings."""
    figures, folder = context.train(training_overrides(context))
    network, _ = load_model(folder)
    assert network.domain
    # Unlike other models from simulation it may answer in real rooms, since measured ones will set its interval.
    domain = replace(network.domain, spans_simulated_rooms=torch.tensor(False))
    save_model(context.model_dir, replace(network, domain=domain), DEFAULT_PREPROCESSING, ABOUT)
    return {"trained_by": figures.pop("command"), **figures}
