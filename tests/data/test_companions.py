"""Data sets that differ only in the estimator or in their columns simulate their sound once."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from relrir_torch.data import Dataset, builder
from relrir_torch.generate import Devices, WhiteNoise, simulation
from relrir_torch.identify import Bayes, Ipmdf, Ipnlms, Oracle, Wiener
from tests.scenes import tiny_recipe


@pytest.fixture
def simulated(monkeypatch):
    """The indices of the rows whose sound is simulated."""
    rows, heard = [], simulation.SIMULATED["heard"]

    def record(recipe, row, scenes):
        rows.extend(row.tolist())
        return heard.compute(recipe, row, scenes)

    monkeypatch.setitem(simulation.SIMULATED, "heard", replace(heard, compute=record))
    return rows


def dataset(folder, estimator, columns=None, **changes):
    return Dataset(tiny_recipe(estimator=estimator, **changes), 50, folder, columns=columns)


@pytest.mark.parametrize("scene", [{}, {"devices": Devices(align=True), "signal": WhiteNoise(duration_s=2)}])
def test_shared_sound_gives_the_rows_that_each_would_make_alone(tmp_path, simulated, scene):
    def datasets(folder):
        estimators = [kind(n_taps=1500) for kind in (Wiener, Bayes, Ipmdf, Ipnlms, Oracle)]
        own = [dataset(folder, estimator, **scene) for estimator in estimators]
        return [*own, *(dataset(folder, estimator, ["response"], **scene) for estimator in estimators[:2])]

    first, *others = datasets(tmp_path / "together")
    first.generate(companions=others)
    together = [each.load() for each in (first, *others)]
    assert sorted(simulated) == list(range(50))
    np.testing.assert_equal(together, [each.load() for each in datasets(tmp_path / "alone")])


@dataclass(frozen=True, kw_only=True)
class Own(Wiener):
    pass


def test_other_sound_users_code_and_an_unusable_folder_are_left_alone(tmp_path):
    others = [dataset(tmp_path, Oracle(), snr_db=10), dataset(tmp_path, Own()), dataset(tmp_path, Oracle())]
    others[-1].folder.parent.mkdir()
    others[-1].folder.touch()
    assert dataset(tmp_path, Wiener()).generate(companions=others) == 50
    assert not any(each.path(0).exists() for each in others)


def test_a_companion_that_fails_stops_no_other(tmp_path, monkeypatch):
    generate_rows = builder.generate_rows

    def failing(recipe, rows, *more):
        if isinstance(recipe.estimator, Ipmdf) and 20 in rows:
            raise RuntimeError("it failed")
        return generate_rows(recipe, rows, *more)

    monkeypatch.setattr(builder, "generate_rows", failing)
    others = [dataset(tmp_path, Ipmdf()), dataset(tmp_path, Oracle())]
    assert dataset(tmp_path, Wiener()).generate(companions=others) == 50
    assert [each.path(0).exists() for each in others] == [False, True]
