"""Simulating what the near microphone and the far device record."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from relrir_torch.dsp import convolve_each, delay
from relrir_torch.errors import InputError
from relrir_torch.generate import hardships
from relrir_torch.generate.devices import for_all_mics, random_gain
from relrir_torch.generate.noise import CLIP_PREFIX, Noise, from_all_sides
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS, Scenes
from relrir_torch.generate.some_rows import chosen_rows
from relrir_torch.generate.speech import join_speech
from relrir_torch.identify.truth import true_relative_response
from relrir_torch.pair import MicPair
from relrir_torch.randomness import Draws


@dataclass(frozen=True)
class SimulatedPairs:
    """What the microphones heard, with the truth behind it.

    Attributes:
        pair: The recordings, at the signal's simulation rate. With an array, `far` is (batch, mics, time).
        scenes: The rooms' responses and geometry.
        clips: Each row's clips of the signal, and then those of the noise.
    """

    pair: MicPair
    scenes: Scenes
    clips: list[str]


def record(
    recipe: Recipe,
    rows: torch.Tensor,
    scenes: Scenes | None = None,
    on_the_way: Callable[[torch.Tensor], torch.Tensor] | None = None,
) -> SimulatedPairs:
    """Simulate the rows with these indices, shape (batch,), on that tensor's device. Pass their `scenes` if known.

    `on_the_way` does to the far sound (batch, time) what no fixed response can, such as moving the wearer.
    """
    signal, devices, draws = recipe.signal, recipe.devices, Draws(recipe.seed, rows)
    rate_hz, folds, n_folds = signal.simulation_rate_hz, recipe.room.folds(rows), recipe.room.n_folds
    scenes = devices.alter_paths(scenes or recipe.scenes(draws), draws, rate_hz, recipe.array)
    source, clips = signal.for_folds(n_folds).play(draws, folds)
    near, far = _heard(devices.radiated(source, draws), scenes.near_rir, scenes.far_rir)
    if devices.distortion_db is not None:  # The played signal is taken before the loudspeaker.
        near = delay(source, RIR_LEAD_TAPS).where(devices.near_is_played(draws), near)
    if on_the_way:
        far = on_the_way(far)
    level = _level(far)

    if devices.talker_db is not None:
        if scenes.other_source is None:
            raise InputError("devices.talker_db needs a room whose scenes have an other_source")
        to_near, to_far = _heard(_talkers_speech(recipe, draws, folds, clips), *scenes.other_source())
        gain = level / _level(to_far) * 10 ** (devices.talker_db / 20)
        if devices.talker_spread_db:
            gain *= random_gain(draws, "talker's level", devices.talker_spread_db)
        near = near + to_near * (gain / devices.gain(draws) * ~devices.near_is_played(draws))
        far = far + to_far * for_all_mics(gain, far)

    # A near signal that has no offset is the one played, in a measured room too, and so it holds no noise.
    has_near_mic = scenes.near_offset_m[:, None] > 0
    if recipe.noise:
        places, own = torch.arange(len(rows), device=rows.device), draws
        if recipe.noise.share is not None:
            places, own = chosen_rows(devices.suffers(draws, "recorded noise", recipe.noise.share), draws)
        if len(places):
            to_near, to_far, noise_clips = _room_noise(recipe, recipe.noise, scenes, own, places)
            gain = level[places] / _level(to_far) * 10 ** (recipe.noise.level_db / 20)
            gain *= random_gain(own, "noise's level", recipe.noise.spread_db)
            near = near.index_add(0, places, to_near * (gain * has_near_mic[places]))
            far = far.index_add(0, places, to_far * for_all_mics(gain, far))
            added = dict(zip(places.tolist(), noise_clips, strict=True))
            clips = ["|".join(filter(None, [names, added.get(place)])) for place, names in enumerate(clips)]

    for name, share, drone, level_db in (
        ("rumble", devices.rumble_share, hardships.rumble, hardships.RUMBLE_DB),
        ("hum", devices.hum_share, hardships.hum, hardships.HUM_DB),
    ):
        if not share:
            continue
        places, own = chosen_rows(devices.suffers(draws, name, share), draws)
        if len(places):
            to_near, to_far = drone(own, signal.n_samples, rate_hz).unbind(1)
            gain = level[places] / _level(to_far) * 10 ** (own.uniform(f"{name} level", 1, *level_db).float() / 20)
            near = near.index_add(0, places, to_near * (gain / devices.gain(own) * has_near_mic[places]))
            # Its waves are so long that the microphones of an array hear the same.
            far = far.index_add(0, places, for_all_mics(to_far * gain, far).expand(-1, *far.shape[1:]))

    wearable = devices.wearable(draws)
    noise = wearable.coloured(draws.normal("noise", far[0].numel()).reshape(far.shape), rate_hz)
    # The SNR holds in the band that the estimator sees.
    band_share = signal.analysis_rate_hz / rate_hz
    noise *= for_all_mics(level / _level(noise) * 10 ** (-recipe.snr_db / 20) / band_share**0.5, far)
    if devices.snr_spread_db:
        noise *= for_all_mics(random_gain(draws, "snr", devices.snr_spread_db), far)
    far = devices.processed(wearable.record(far, noise, rate_hz), draws, rate_hz)
    return SimulatedPairs(MicPair.whole(near, far, rate_hz), scenes, clips)


def _talkers_speech(recipe: Recipe, draws: Draws, folds: torch.Tensor, signal_clips: list[str]) -> torch.Tensor:
    """What the interfering talker says, shape (batch, time)."""
    corpus, signal_corpus = recipe.corpora["devices.talker_corpus"], recipe.corpora.get("signal.corpus")
    speech, clips = join_speech(corpus, draws, "talker's speech", folds, recipe.signal.n_samples, recipe.room.n_folds)
    may_reverse = recipe.devices.talker_reversed
    if may_reverse is None:
        may_reverse = bool(recipe.array or recipe.source)
    if not (may_reverse and signal_corpus and signal_corpus.fingerprint == corpus.fingerprint):
        return speech
    # A fold of a small corpus has no other clip to give. Backwards, the speech keeps its spectrum and its pauses.
    shares_clip = [
        not set(said.split("|")).isdisjoint(played.split("|")) for said, played in zip(clips, signal_clips, strict=True)
    ]
    return speech.flip(-1).where(torch.tensor(shares_clip, device=speech.device)[:, None], speech)


def _room_noise(
    recipe: Recipe, noise: Noise, scenes: Scenes, draws: Draws, places: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, list[str]]:
    """The recorded noise as the near and the far microphones pick it up, at any level, and each row's clips of it.

    `draws` are those of the rows that have noise, which are at these `places` (n,) among the `scenes`.
    """
    rate_hz, folds = recipe.signal.simulation_rate_hz, recipe.room.folds(draws.rows)
    sound, clips = join_speech(
        noise.corpus, draws, "noise's clips", folds, recipe.signal.n_samples, recipe.room.n_folds
    )
    if noise.field == "point":
        if scenes.other_source is None:
            raise InputError("noise.field=point needs a room whose scenes have an other_source")
        near, far = _heard(sound, *(rir[places] for rir in scenes.other_source("noise source")))
    else:
        near, far = from_all_sides(sound, draws, recipe.array.offsets_m() if recipe.array else None, rate_hz)
    marked = ["|".join(CLIP_PREFIX + name for name in names.split("|")) for names in clips]
    return near, recipe.devices.picked_up(far, draws, rate_hz), marked


def _heard(sound: torch.Tensor, near_rir: torch.Tensor, far_rir: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A sound (batch, time) at the near microphone and at the far ones. It is transformed once for all of them."""
    if far_rir.ndim == 2:
        near, far = convolve_each(sound, [near_rir, far_rir])
        return near, far
    near, *channels = convolve_each(sound, [near_rir, *far_rir.unbind(1)])
    return near, torch.stack(channels, 1)


def _level(far: torch.Tensor) -> torch.Tensor:
    """The root of the microphones' mean energy, shape (batch, 1). One level for all keeps their differences."""
    levels = far.norm(dim=-1, keepdim=True)
    return levels if far.ndim == 2 else levels.square().mean(1).sqrt()


def true_taps(recipe: Recipe, scenes: Scenes) -> torch.Tensor:
    """Eq. (10) at the estimator's rate, length and lead, shape (batch, n_taps) or (batch, mics, n_taps)."""
    signal, lead_taps = recipe.signal, recipe.estimator.lead_taps
    ratio = signal.simulation_rate_hz / signal.analysis_rate_hz
    # A shifted band rings long before time zero. A tenth of a second holds that, in whole carrier cycles.
    before = signal.analysis_rate_hz // 10 if signal.ultrasonic else lead_taps
    n_taps = round((recipe.n_taps + before) * ratio)
    near_rir = for_all_mics(scenes.near_rir, scenes.far_rir)
    taps = true_relative_response(near_rir, scenes.far_rir, n_taps=n_taps, lead_taps=round(before * ratio))
    return ratio * signal.band.to_analysis_rate(taps)[..., before - lead_taps :][..., : recipe.n_taps]
