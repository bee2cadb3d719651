"""`estimator=ipnlms_learnt`, and the examples that show how to learn such a schedule."""

import json
from dataclasses import replace

import pytest
import torch

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.errors import InputError
from relrir_torch.generate import Speech
from relrir_torch.generate.rows import generate_rows
from relrir_torch.identify import Ipnlms, npm_db
from relrir_torch.identify.adaptive.learnt import LEARNT_STEP_SIZES
from relrir_torch.named_code import settings_of
from tests.scenes import RATE, tiny_recipe
from tests.test_docs import blocks


def recipe(*overrides):
    return build_recipe(compose("generate", list(overrides)))


def test_each_step_size_lasts_one_filter_length():
    estimator = recipe("estimator.step_sizes=[1,0.5,0.1]").estimator
    assert estimator.schedule(RATE, 800) == [(0, 1), (800, 0.5), (1600, 0.1)]
    with pytest.raises(InputError, match="n_taps must be given"):
        estimator.schedule(RATE)


def test_the_signal_picks_the_schedule_and_its_numbers_key_the_cache(corpus):
    noise = recipe("estimator=ipnlms_learnt")
    speech = replace(noise, signal=Speech(corpus=corpus))
    assert noise.identity()["estimator"]["step_sizes"] == list(LEARNT_STEP_SIZES["white"])
    assert speech.estimator == Ipnlms(step_sizes=LEARNT_STEP_SIZES["speech"], whitening="lpc")
    assert "step_sizes" not in recipe().identity()["estimator"]


def test_the_schedule_survives_being_saved():
    estimator = Ipnlms(step_sizes="learnt").resolved(speech=True)
    assert Ipnlms(**json.loads(json.dumps(settings_of(estimator)))).resolved() == estimator


def test_it_beats_the_papers_schedule_in_a_room_that_it_was_not_learnt_in():
    paper, learnt = (
        generate_rows(tiny_recipe(estimator=each), range(8), columns=["npm_db"])["npm_db"]
        for each in (Ipnlms(), Ipnlms(step_sizes="learnt"))
    )
    assert (learnt < paper - 3).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"step_sizes": "learnt", "step_size": 0.5}, "step_size would do nothing"),
        ({"step_sizes": (0.5,), "switch_s": 2}, "switch_s would do nothing"),
        ({"step_sizes": "learned"}, "must be 'learnt' or numbers"),
        ({"step_sizes": ()}, "must be 'learnt' or numbers"),
        ({"step_sizes": (0, 0)}, "above 0"),
        ({"step_sizes": (0.5, 2)}, "unstable"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        Ipnlms(**settings)


def test_the_manuals_examples_learn_what_it_says_they_do():
    names = {}
    exec("\n".join(blocks("gradients.md", "python")), names)

    @torch.no_grad()
    def score_db(method, snr_db):
        near, far, truth = names["simulate"](999, snr_db)  # Training used other seeds.
        return npm_db(truth, method(near, far)).mean()

    def schedule(step_sizes):
        return lambda near, far: names["run_schedule"](step_sizes, near, far)

    learnt = schedule(2 * names["logits"].sigmoid())
    constants_db = [score_db(schedule(torch.full((8,), size)), 30) for size in (0.2, 0.3, 0.4, 0.5, 0.7)]
    assert score_db(learnt, 30) < min(constants_db) - 3
    for snr_db in (0, 40):
        assert score_db(names["controller"], snr_db) < score_db(learnt, snr_db) - 0.5
