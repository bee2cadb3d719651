from dataclasses import replace

import pytest

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.data import Dataset
from relrir_torch.errors import InputError
from relrir_torch.generate import PAPER_ROOMS, Recipe, Speech, WhiteNoise
from relrir_torch.identify import Ipnlms, Wiener

SMALL = PAPER_ROOMS["small"]


def test_python_and_the_command_line_whiten_speech_alike(corpus):
    recipe = Recipe(room=SMALL, signal=Speech(corpus=corpus), estimator=Ipnlms())
    assert recipe.identity() == build_recipe(compose("generate", ["signal=speech"])).identity()
    assert recipe.preprocessing.estimator.whitening == "lpc"


@pytest.mark.parametrize(
    ("words", "key", "response_key"),
    [
        ("room=random", "95c1553eb943dc16fe3a", "6d97cc14c9a9e781d549"),
        ("signal=sweep", "059df60e0ed9663c3b5c", "a4a607031b80c232707c"),
        ("snr_db=12.5 seed=3", "d14dd779f4a49193a678", "44e236402ca0eee7838b"),
        ("signal=speech estimator=ipnlms_learnt", "bd8565f3c56849743bf6", "28de293e37e7bbc47108"),
        ("room=everyday devices=everyday signal=varied", "001cbc2af8af811ae98b", "a5afa3cb7404cebb0788"),
    ],
)
def test_built_in_recipes_keep_the_keys_that_are_in_users_caches(words, key, response_key):
    dataset = Dataset(build_recipe(compose("generate", words.split())), 50)
    assert (dataset.key, dataset.cache.folder_of("response").folder.name) == (key, f"response.{response_key}")


def test_automatic_whitening_follows_a_replaced_signal_and_a_chosen_one_stays(corpus):
    speech = replace(Recipe(room=SMALL), signal=Speech(corpus=corpus))
    assert speech.estimator.whitening == "lpc"
    assert replace(speech, signal=WhiteNoise()).estimator.whitening == "none"
    assert replace(speech, estimator=replace(speech.estimator, whitening="none")).estimator.whitening == "none"
    assert replace(speech, estimator=Wiener()).estimator.whitening == "none"
    assert replace(speech, estimator=Wiener(whitening="auto")).estimator.whitening == "lpc"


@pytest.mark.parametrize(
    ("kind", "name"), [(Ipnlms, "switch_s"), (Ipnlms, "delta"), (Ipnlms, "eps"), (Wiener, "regularisation")]
)
def test_an_infinite_setting_is_refused(kind, name):
    with pytest.raises(InputError, match=name):
        kind(**{name: float("inf")})
