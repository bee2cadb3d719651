import numpy as np
import pytest
import torch
from scipy import signal

from relrir_torch.errors import InputError
from relrir_torch.generate import generate_rows
from relrir_torch.identify import Bayes, Wiener, npm_db
from relrir_torch.identify.bayes import N_BINS, bayes
from relrir_torch.identify.decay_prior import fit_prior
from relrir_torch.identify.first_pulse import first_pulse_tap
from relrir_torch.identify.wiener import wiener
from relrir_torch.pair import MicPair
from tests.scenes import tiny_recipe

RATE_HZ, N_TAPS, N_SAMPLES, ARRIVAL = 16_000, 4096, 48_000, 600
BIN_HZ = RATE_HZ / 2 / N_BINS
TIME_S = np.arange(N_SAMPLES) / RATE_HZ
VARIANCE = np.where(np.arange(N_TAPS) > ARRIVAL, 0.01 * np.exp(-(np.arange(N_TAPS) - ARRIVAL) / 150), 0)


def noise(seed, n_samples=N_SAMPLES):
    return np.random.default_rng(seed).standard_normal(n_samples)


TRUTH = np.sqrt(VARIANCE) * noise(0, N_TAPS) + (np.arange(N_TAPS) == ARRIVAL)


def heard(played, added=0.0, truth=TRUTH):
    far = signal.fftconvolve(played, truth)[: len(played)] + added
    return MicPair.whole(torch.tensor(played[None]).float(), torch.tensor(far[None]).float(), RATE_HZ)


def error_db(taps):
    return npm_db(torch.tensor(TRUTH[None]).float(), taps).item()


def band(taps, low_hz, high_hz):
    frequency_hz = np.fft.rfftfreq(N_TAPS, 1 / RATE_HZ)
    return np.fft.rfft(np.ravel(taps) * signal.get_window(("tukey", 0.1), N_TAPS))[
        (low_hz <= frequency_hz) & (frequency_hz < high_hz)
    ]


def chirp(from_hz):
    sound = signal.chirp(TIME_S[:32_000], from_hz, 2, 7500)
    return np.pad(sound, (0, N_SAMPLES - len(sound)))


@pytest.mark.parametrize("noise_rms", [0.3, 3.0])
def test_it_comes_close_to_a_filter_that_is_told_the_decay_and_says_so(noise_rms):
    tap_noise = noise_rms**2 / (N_SAMPLES - N_TAPS)
    best_db = 10 * np.log10((VARIANCE * tap_noise / (VARIANCE + tap_noise)).sum() / (TRUTH**2).sum())
    found = bayes(heard(noise(1), noise_rms * noise(2)), n_taps=N_TAPS)
    assert error_db(found.taps) == pytest.approx(best_db, abs=1)
    assert found.known_db.mean().item() == pytest.approx(-best_db, abs=2)
    assert found.noise_power.item() == pytest.approx(tap_noise, rel=0.25)


@pytest.mark.parametrize("noise_rms", [0, 0.01])
def test_a_response_without_echoes_is_found_exactly(noise_rms):
    pulse = 1.0 * (np.arange(N_TAPS) == ARRIVAL)
    taps = bayes(heard(noise(1), noise_rms * noise(2), pulse), n_taps=N_TAPS).taps
    np.testing.assert_allclose(taps[0], pulse, atol=1e-3)


def test_the_prior_finds_each_bands_decay():
    frame, decay = torch.arange(64)[:, None] - 4, torch.linspace(0.15, 0.45, N_BINS)
    variance = 1e3 * (-decay * frame).exp() * (frame >= 0)
    seen = (variance + 1).sqrt() * torch.tensor(noise(3, 8 * variance.numel())).view(8, *variance.shape)
    fitted = fit_prior(seen, torch.ones(8, 1, N_BINS, dtype=torch.float64)).variance.mean(0)
    found = (fitted[6] / fitted[16]).log() / 10
    torch.testing.assert_close(found[16:112].float(), decay[16:112], rtol=0.15, atol=0)
    assert fitted[:2].mean() < 0.05


@pytest.mark.parametrize("from_hz", [1000, 4000])
def test_it_does_not_divide_a_rumble_by_the_click_of_a_chirp(from_hz):
    rumble = 40 * signal.sosfilt(signal.butter(2, 150, fs=RATE_HZ, output="sos"), noise(4))
    pair = heard(chirp(from_hz), rumble + 0.03 * noise(5))
    found, played_hz = bayes(pair, n_taps=N_TAPS), (from_hz + 400, 7000)
    assert np.abs(band(wiener(pair, n_taps=N_TAPS), 0, 300)).max() > 3
    assert np.abs(band(found.taps, 0, 300)).max() < 0.3
    assert np.abs(band(found.taps - torch.tensor(TRUTH), *played_hz)).mean() < 0.03
    assert found.known_db[0, : int(300 / BIN_HZ)].max() < 0.5
    assert found.known_db[0, int(played_hz[0] / BIN_HZ) : int(played_hz[1] / BIN_HZ)].min() > 20
    assert first_pulse_tap(found.taps, RATE_HZ, 0.14).item() == pytest.approx(ARRIVAL, abs=7)  # 15 cm


def test_it_returns_nothing_where_nothing_was_played():
    played = signal.fftconvolve(
        chirp(3000), signal.firwin(255, 2800, fs=RATE_HZ, pass_zero=False, window=("kaiser", 12))
    )
    found = bayes(heard(played[:N_SAMPLES], 0.1 * noise(5)), n_taps=N_TAPS)
    assert np.abs(band(found.taps, 0, 2300)).max() < 0.03
    assert found.known_db[0, : int(2400 / BIN_HZ)].max() < 0.01
    assert first_pulse_tap(found.taps, RATE_HZ, 0.14).item() == pytest.approx(ARRIVAL, abs=0.5)


def test_a_bang_costs_it_little():
    steady, bang = 0.1 * noise(6), 10 * noise(7) * (abs(TIME_S - 1.5) < 0.03)
    quiet, loud = heard(noise(1), steady), heard(noise(1), steady + bang)
    assert error_db(wiener(loud, n_taps=N_TAPS)) > error_db(wiener(quiet, n_taps=N_TAPS)) + 20
    assert error_db(bayes(loud, n_taps=N_TAPS).taps) < error_db(wiener(loud, n_taps=N_TAPS)) - 15


def test_a_hum_that_both_microphones_hear_is_not_taken_for_the_room():
    hum = np.sin(2 * np.pi * 100 * TIME_S) * signal.get_window("hann", N_SAMPLES)
    pair = heard(chirp(1000), hum + 0.03 * noise(5))
    pair = MicPair.whole(pair.near + 0.1 * torch.tensor(hum).float(), pair.far, RATE_HZ)
    late = [
        taps[0, ARRIVAL + 1500 :].square().sum()
        for taps in (bayes(pair, n_taps=N_TAPS).taps, wiener(pair, n_taps=N_TAPS))
    ]
    assert late[0] < 0.01 * late[1]


def test_a_sound_that_repeats_within_the_filter_gives_one_response():
    played = np.pad(np.tile(noise(8, 2500), 16), (0, 8000))
    taps = bayes(heard(played, 0.3 * noise(9)), n_taps=N_TAPS).taps
    assert error_db(taps) < -20
    assert taps[0, ARRIVAL + 2400 :].square().sum() < 1e-3


def test_unrelated_or_silent_signals_give_nothing():
    for near, far in [(noise(1), noise(2)), (0 * TIME_S, noise(2)), (noise(1), 0 * TIME_S), (0 * TIME_S, 0 * TIME_S)]:
        found = bayes(heard(near, far, truth=0 * TRUTH), n_taps=N_TAPS)
        assert all(each.isfinite().all() for each in found)
        assert found.known_db.mean() < 1 and found.taps.square().sum() < 2e-3


def test_rows_depend_on_neither_their_batch_nor_their_padding_nor_their_level():
    one, other = heard(noise(1)[:30_000], 0.3 * noise(2)[:30_000]), heard(chirp(1000), noise(3))
    near, far = (
        torch.cat([torch.nn.functional.pad(a, (0, 18_000)), b])
        for a, b in [(one.near, other.near), (one.far, other.far)]
    )
    both = bayes(MicPair(1e4 * near, 1e-4 * far, torch.tensor([30_000, N_SAMPLES]), RATE_HZ), n_taps=N_TAPS).taps
    alone = torch.cat([bayes(each, n_taps=N_TAPS).taps for each in (one, other)])
    assert npm_db(alone, both).max() < -50
    torch.testing.assert_close(1e8 * both.norm(dim=-1), alone.norm(dim=-1), rtol=1e-3, atol=0)


def test_its_gradient_is_that_of_a_finite_difference():
    pair = heard(noise(1, 8000), 0.3 * noise(2, 8000), TRUTH[500:1500])
    signals = torch.stack([pair.near, pair.far]).double().requires_grad_()
    step, reader = torch.tensor(noise(3, 16_000)).view(signals.shape), torch.tensor(noise(4, 1000))

    def loss(signals):
        return (bayes(MicPair.whole(*signals, RATE_HZ), n_taps=1000).taps * reader).sum()

    slope = (torch.autograd.grad(loss(signals), signals)[0] * step).sum()
    assert slope.item() == pytest.approx(
        (loss(signals + 1e-7 * step) - loss(signals - 1e-7 * step)).item() / 2e-7, 1e-3
    )


@pytest.mark.parametrize("played", [chirp(4000), 0 * TIME_S])
def test_its_gradient_is_finite_where_nothing_was_played(played):
    pair = heard(played, 0.03 * noise(5))
    found = bayes(MicPair.whole(pair.near.requires_grad_(), pair.far.requires_grad_(), RATE_HZ), n_taps=N_TAPS)
    (found.taps.square().sum() + found.known_db.sum()).backward()
    assert pair.near.grad.isfinite().all() and pair.far.grad.isfinite().all()


def test_rows_say_how_well_each_band_is_known():
    rows = generate_rows(tiny_recipe(estimator=Bayes(), snr_db=10), [0, 1], columns=["known_db", "npm_db"])
    assert rows["known_db"].shape == (2, 7)
    np.testing.assert_allclose(rows["known_db"].mean(-1), -rows["npm_db"], atol=3)
    with pytest.raises(InputError, match="needs estimator=bayes"):
        generate_rows(tiny_recipe(estimator=Wiener()), [0], columns=["known_db"])


def test_a_row_that_is_lost_in_noise_does_not_stop_the_others():
    rows = generate_rows(tiny_recipe(estimator=Bayes(), snr_db=-40), range(12), columns=["known_db", "drr_db"])
    assert (rows["known_db"] == 0).all(-1).any() and np.isfinite(rows["drr_db"]).all()


def test_empty_signals_are_refused():
    with pytest.raises(InputError, match="empty"):
        Bayes()(MicPair.whole(torch.zeros(1, 0), torch.zeros(1, 0), RATE_HZ), 50)


class OwnSolve(Bayes):
    def solve(self, pair, n_taps):
        return 2 * super().solve(pair, n_taps)


class OwnCall(Bayes):
    def __call__(self, pair, n_taps, truth=None):
        return 2 * super().__call__(pair, n_taps)


@pytest.mark.parametrize("kind", [OwnSolve, OwnCall])
def test_rows_hold_the_response_that_a_subclass_gives(kind):
    plain, own = (
        generate_rows(tiny_recipe(estimator=each()), [0], columns=["response", "known_db"]) for each in (Bayes, kind)
    )
    np.testing.assert_allclose(own["response"], 2 * plain["response"])
    np.testing.assert_allclose(own["known_db"], plain["known_db"])


def test_a_feature_may_need_how_well_each_band_is_known():
    def best_db(known_db):
        return known_db.amax(-1)

    best_db.needs = ("known_db",)
    rows = generate_rows(tiny_recipe(estimator=Bayes(), features={"best": best_db}), [0], columns=["best", "known_db"])
    assert rows["best"] == rows["known_db"].max()
    with pytest.raises(InputError, match="needs estimator=bayes"):
        tiny_recipe(features={"best": best_db})
    with pytest.raises(InputError, match="built-in column or step"):
        tiny_recipe(estimator=Bayes(), features={"identified": best_db})


@pytest.mark.parametrize("seed", range(12))
def test_in_any_room_and_noise_it_is_no_worse_than_least_squares(seed):
    random = np.random.default_rng(seed)
    n_taps, arrival = int(random.choice([100, 700, 3000, 9000])), int(random.integers(0, 90))
    since = np.arange(n_taps) - arrival
    echoes = np.exp(-np.abs(since) / (n_taps * 10 ** random.uniform(-2, 0))) * (since > 0) * noise(seed, n_taps)
    truth = (since == 0) + 10 ** random.uniform(-1.5, 1) * echoes / np.linalg.norm(echoes)
    played = signal.lfilter([1], [1, -random.uniform(-0.5, 0.9)], noise(100 + seed))
    pair = heard(played, 10 ** random.uniform(-1.5, 0.5) * np.linalg.norm(truth) * noise(200 + seed), truth)
    ours, theirs = (
        npm_db(torch.tensor(truth[None]).float(), taps)
        for taps in (bayes(pair, n_taps=n_taps).taps, wiener(pair, n_taps=n_taps))
    )
    assert ours < theirs + 0.5
