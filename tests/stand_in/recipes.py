"""Every signal, room, estimator and device preset, as the command line would give them."""

from pathlib import Path

import torch

from relrir_torch.audio.corpus import SAMPLE_DIR
from relrir_torch.audio.files import write_audio
from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.generate import Recipe
from tests.scenes import RATE, SPACING_M, SPEAKER_M, at_distance, noise, responses

_DRY_ROOM = "room=fixed room.size_m=[4,3,2.5] room.t60_s=0.2"  # Its few image sources take little time.
# Overrides by name. Wiener stands in wherever the estimator is not the point, because it is the cheapest.
RECIPES = {
    "ipnlms": "room=small signal=white estimator=ipnlms devices=ideal",
    "nlms": "estimator=nlms estimator.whitening=emphasis",
    "ipnlms_learnt": "estimator=ipnlms_learnt",
    "ipmdf": "estimator=ipmdf",
    "wiener": "room=medium estimator=wiener",
    "bayes": "estimator=bayes",
    "oracle": f"{_DRY_ROOM} estimator=oracle",
    "speech": "room=large signal=speech",
    "inaudible": "signal=inaudible estimator=wiener",
    "sweep": "signal=sweep signal.sweep_s=0.6 estimator=wiener",
    "folder": "signal=folder estimator=wiener",
    "random": "room=random estimator=wiener",
    "furnished": "room=furnished estimator=wiener",
    "everyday": "room=everyday room.bare_share=0.5 signal=varied signal.shortest_s=1 devices=everyday estimator=wiener",
    # Least squares would magnify rounding in the bands where nothing is played, so it is kept short and regularised.
    "anything": "room=anything signal=anything signal.shortest_s=1 devices=anything noise.field=diffuse "
    "noise.share=0.3 estimator=wiener estimator.regularisation=0.1 estimator.n_taps=2048",
    "measured": "room=measured estimator=wiener",
    "consumer": "devices=consumer estimator=wiener",
    "consumer-inaudible": "devices=consumer signal=inaudible estimator=wiener",
    "talker": "devices.talker_db=-10 noise.field=point estimator=wiener",
    "talker-random": "room=random devices.talker_db=-10 estimator=wiener",
    "diffuse": f"{_DRY_ROOM} noise.field=diffuse array=earbuds signal=speech devices.talker_db=0 estimator=wiener",
    "voice": f"{_DRY_ROOM} source=voice array=glasses signal=white estimator=wiener",
    "array-furnished": "room=furnished array=earbuds estimator=wiener",
    "array-everyday": "room=everyday room.bare_share=0.5 array=earbuds estimator=wiener",
    "blocked": "devices.blocked_db=10 estimator=wiener",
    "near_played": "devices.near_played_share=0.5 estimator=wiener",
}
_SHORT_S, _SHORT_ALIGNED_S = 1.2, 2.5  # just over the longest filter, and the least that can be aligned


def _write_measured_rooms(folder: Path) -> Path:
    """A manifest of six responses in three rooms, half of them with a near response."""
    near_m = torch.tensor(SPEAKER_M) + torch.tensor([0, 0, SPACING_M])
    lines = ["file,near_file,room,distance_m"]
    for line in range(6):
        room, distance_m = line // 2, 1 + 0.4 * line
        near, far = responses(SPEAKER_M, torch.stack([near_m, at_distance(distance_m)]), t60_s=0.2 + 0.05 * room)
        for name, response in {"near": near, "far": far}.items():
            write_audio(folder / f"{name}{line}.wav", response[64:] / 2, RATE)  # files start at time zero
        lines.append(f"far{line}.wav,{f'near{line}.wav' if line % 2 else ''},room {room},{distance_m}")
    (folder / "rooms.csv").write_text("\n".join(lines))
    return folder / "rooms.csv"


def build(overrides: str, folder: Path, full_length: bool = False) -> Recipe:
    """The recipe for a command line, with a short signal unless `full_length`. Its files go into `folder`."""
    words = [*overrides.split(), f"cache_dir={folder}"]
    if "room=measured" in words and "room.manifest=" not in overrides:
        words.append(f"room.manifest={_write_measured_rooms(folder)}")
    if "signal=folder" in words and "signal.corpus=" not in overrides:
        words.append(f"signal.corpus={SAMPLE_DIR}")
    if "noise.field=" in overrides and "noise.corpus=" not in overrides:
        write_audio(folder / "noise" / "hiss.wav", 0.1 * noise(5), RATE)
        words.append(f"noise.corpus={folder / 'noise'}")
    if not full_length:
        words.insert(0, f"signal.duration_s={_SHORT_ALIGNED_S if 'devices=consumer' in words else _SHORT_S}")
    return build_recipe(compose("generate", words))
