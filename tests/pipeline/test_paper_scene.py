from dataclasses import replace

import pytest

from relrir_torch.generate import CONSUMER, PAPER_ROOMS, InaudibleProbe, RandomRooms, Recipe, Speech, WhiteNoise
from relrir_torch.identify import Ipnlms, Wiener
from relrir_torch.pipeline.paper_scene import paper_errors_pct

SMALL = PAPER_ROOMS["small"]


def test_the_papers_scenes_get_its_figures_whatever_their_seed_corpus_and_name(corpus):
    white = Recipe(room=replace(SMALL, name="large", t60_model="sabine"), estimator=Ipnlms(n_taps=8000), seed=3)
    assert paper_errors_pct(white)["xgboost"]["mean"] == 9.01
    assert paper_errors_pct(Recipe(room=PAPER_ROOMS["large"], signal=Speech(corpus=corpus)))["dnn"]["mean"] == 20.9


@pytest.mark.parametrize(
    "changes",
    [
        {"room": replace(SMALL, t60_s=0.4)},
        {"room": replace(SMALL, speaker_m=(2.0, 2.0, 1.0))},
        {"room": replace(SMALL, margin_m=0.6)},
        {"room": RandomRooms()},
        {"signal": WhiteNoise(duration_s=2)},
        {"signal": InaudibleProbe(name="white")},
        {"snr_db": 10},
        {"decay_fit_db": (-5, -35)},
        {"devices": CONSUMER},
        {"estimator": Wiener()},
        {"estimator": Ipnlms(alpha=-1)},
        {"estimator": Ipnlms(n_taps=4000)},
    ],
)
def test_any_other_scene_gets_none(changes):
    assert paper_errors_pct(Recipe(**{"room": SMALL} | changes)) == {}
