"""Small simulated scenes that many tests share."""

import torch
from scipy.io import wavfile

from relrir_torch.dsp import convolve
from relrir_torch.generate import (
    CONSUMER,
    PAPER_ROOMS,
    Devices,
    FixedRoom,
    FurnishedRooms,
    InaudibleProbe,
    RandomRooms,
    Recipe,
    Speech,
    WhiteNoise,
)
from relrir_torch.generate.speech import join_speech
from relrir_torch.identify import Ipmdf, Ipnlms, Oracle, Wiener
from relrir_torch.randomness import Draws
from relrir_torch.simulate import shoebox_rirs

RATE = 16_000
ROOM_M = (6.0, 4.5, 2.7)
SPEAKER_M = (1.0, 1.3, 1.1)
SPACING_M = 0.05
TINY_ROOM = FixedRoom(size_m=(4.0, 3.0, 2.5), t60_s=0.15)
TINY = "room.t60_s=0.15 signal.duration_s=1 n_positions=50 n_runs=1 logger=none model=xgboost"


def tiny_recipe(**changes):
    return Recipe(**{"room": TINY_ROOM, "signal": WhiteNoise(duration_s=1), "estimator": Wiener()} | changes)


def measured_rooms(folder):
    """Three rooms of one made-up response each: a pulse, then decaying noise."""
    from relrir_torch.generate.rooms.measured import MeasuredRooms  # the GPU tests run without the sound-file packages

    lines = ["file,room,distance_m"]
    for room in range(3):
        taps = 0.02 * noise(0.2, room) * torch.exp(-torch.arange(3200) / 400)
        taps[0] = 0.5
        samples = (torch.nn.functional.pad(taps, (47 * (room + 1), 0)) * 1024).round() * 32
        wavfile.write(folder / f"{room}.wav", RATE, samples.short().numpy())
        lines.append(f"{room}.wav,room {room},{room + 1}")
    (folder / "rooms.csv").write_text("\n".join(lines))
    return MeasuredRooms(manifest=folder / "rooms.csv")


def pinned_recipes(corpus, folder):
    """The recipes whose rows the tests hold fixed."""
    three_s = WhiteNoise(duration_s=3)
    return {
        "ipnlms": tiny_recipe(estimator=Ipnlms()),
        "ipmdf": tiny_recipe(estimator=Ipmdf(block=256)),
        "inaudible": tiny_recipe(signal=InaudibleProbe(duration_s=1)),
        "speech": tiny_recipe(signal=Speech(corpus=corpus, duration_s=7), estimator=Oracle()),
        "random": tiny_recipe(room=RandomRooms(), signal=three_s),
        "furnished": tiny_recipe(room=FurnishedRooms(), signal=three_s),
        "consumer": tiny_recipe(devices=CONSUMER, signal=WhiteNoise()),
        "talker": tiny_recipe(devices=Devices(talker_db=-10, talker_corpus=corpus, near_played_share=0.5)),
        "nlms": tiny_recipe(estimator=Ipnlms(alpha=-1)),
        "emphasis": tiny_recipe(estimator=Wiener(whitening="emphasis")),
        "measured": tiny_recipe(room=measured_rooms(folder), signal=three_s),
        "speech_ipnlms": tiny_recipe(signal=Speech(corpus=corpus, duration_s=5), estimator=Ipnlms()),
        **{name: Recipe(room=room) for name, room in PAPER_ROOMS.items()},
    }


def noise(seconds, seed=0, rate=RATE):
    return Draws(seed, torch.zeros(1, dtype=torch.int64)).normal("test", round(seconds * rate))[0]


def speech(corpus, seconds, seed=0):
    rows = torch.tensor([seed])
    return join_speech(corpus, Draws(0, rows), "test", rows, round(seconds * RATE))[0][0]


def at_distance(distance_m):
    return torch.tensor(SPEAKER_M) + distance_m * torch.tensor([0.864, 0.48, 0.152])


def responses(source_m, mics_m, rate=RATE, t60_s=0.4):
    taps = {"n_taps": round(t60_s * rate), "sample_rate_hz": rate, "lead_taps": 64}
    return shoebox_rirs(ROOM_M, source_m, mics_m, t60_s=t60_s, **taps)


def between(speakers_m, rate=RATE):
    """Responses (from, to, taps) of devices whose microphones are just above their loudspeakers."""
    speakers_m = torch.as_tensor(speakers_m)
    return torch.stack([responses(at, speakers_m + torch.tensor([0, 0, SPACING_M]), rate) for at in speakers_m])


def hear(sound, *distances_m, rate=RATE):
    """`sound` at the near microphone, and at each of those distances from the loudspeaker."""
    mics_m = torch.stack([torch.tensor(SPEAKER_M) + torch.tensor([0, 0, SPACING_M]), *map(at_distance, distances_m)])
    return convolve(torch.nn.functional.pad(sound, (0, rate // 2)), responses(SPEAKER_M, mics_m, rate))
