"""Synthetic music: three parts that play notes with harmonics, and percussion."""

import torch

from relrir_torch.generate.probes import sine
from relrir_torch.randomness import Draws

_BEAT_S = (0.3, 0.9)
_N_NOTES = 256  # A part repeats after this many notes.
_PARTS = {"bass": (55, 1), "middle": (165, 1), "tune": (330, 2)}  # the lowest note in Hz, and the notes in a beat
_NOTES_IN_OCTAVE = 7  # The notes are those of a major scale,
_SCALE_STEPS = 11  # and a part spans this many of them.
_BRIGHTNESS = (0.45, 0.93)  # Each harmonic has this share of the amplitude of the one below.
_NOTE_DECAY_S = (0.1, 2.0)  # from plucked to held
_PART_DB = (-10, 0)
_ATTACK_S = 0.005  # A note starts and ends this gently, so that it does not click.
_DRUMS_SHARE = 0.75
_DRUMS_DB = (-20, 0)
_HIT_DECAY_S = (0.01, 0.12)  # from a closed hi-hat to a snare drum


def music(draws: Draws, n_samples: int, sample_rate_hz: int) -> torch.Tensor:
    """Each row's own piece, in its own key and tempo. Shape (batch, n_samples)."""
    time_s = torch.arange(n_samples, dtype=torch.float64, device=draws.rows.device) / sample_rate_hz
    beat_s, key = draws.uniform("beat", 1, *_BEAT_S), 2 ** draws.uniform("key", 1, -0.5, 0.5)
    sound = _drums(draws, time_s, beat_s / 2)
    for part, (lowest_hz, notes_in_beat) in _PARTS.items():
        sound += _notes(draws, part, time_s, beat_s / notes_in_beat, key * lowest_hz, sample_rate_hz)
    return sound


def harmonics(cycles: torch.Tensor, ratio: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
    """The sum of ratio^(k-1)·sin(2πk·cycles) for k from 1 to `count`, in closed form (Moorer, 1976)."""
    cut_off = (count * ratio.log()).exp().float() * (sine((count + 1) * cycles) - ratio * sine(count * cycles))
    return (sine(cycles) - cut_off) / ((1 - ratio).square() + 4 * ratio * sine(cycles / 2).square())


def _notes(
    draws: Draws, part: str, time_s: torch.Tensor, note_s: torch.Tensor, lowest_hz: torch.Tensor, sample_rate_hz: int
) -> torch.Tensor:
    step = draws.uniform(f"{part} notes", _N_NOTES, 0, _SCALE_STEPS).floor()
    semitones = ((12 * step + 5) / _NOTES_IN_OCTAVE).floor()  # 0, 2, 4, 5, 7, 9, 11, 12, ...
    note, since_s = _counted(time_s, note_s)
    pitch_hz = (lowest_hz * 2 ** (semitones / 12)).gather(-1, note)
    brightness = draws.uniform(f"{part} brightness", 1, *_BRIGHTNESS).float()
    tone = harmonics(pitch_hz * since_s, brightness, (sample_rate_hz / 2 / pitch_hz).floor())
    fade = (since_s.minimum(note_s - since_s) / _ATTACK_S).clamp(0, 1).float()
    decay = (-since_s / draws.log_uniform(f"{part} decay", 1, *_NOTE_DECAY_S)).float().exp()
    gain = 10 ** (draws.uniform(f"{part} level", 1, *_PART_DB).float() / 20) * (1 - brightness.square()).sqrt()
    return gain * tone * fade * decay


def _drums(draws: Draws, time_s: torch.Tensor, hit_s: torch.Tensor) -> torch.Tensor:
    hit, since_s = _counted(time_s, hit_s)
    decay = (-since_s / draws.log_uniform("hit decays", _N_NOTES, *_HIT_DECAY_S).gather(-1, hit)).float().exp()
    gain = 10 ** (draws.uniform("drums level", 1, *_DRUMS_DB) / 20) * draws.chance("has drums", _DRUMS_SHARE)
    strength = (gain * draws.uniform("hits", _N_NOTES)).float().gather(-1, hit)
    return strength * decay * draws.normal("source", len(time_s))


def _counted(time_s: torch.Tensor, note_s: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Which note each sample belongs to, and how long ago that began. Both have shape (batch, time)."""
    notes = time_s / note_s
    return notes.long() % _N_NOTES, notes.frac() * note_s
