"""What models expect of a pair whose clocks are unknown: one loudspeaker, and one path from it."""

from relrir_torch.errors import InputError
from relrir_torch.ranging.align.alignment import Alignment
from relrir_torch.ranging.align.search import LagCandidate, search
from relrir_torch.ranging.align.turns import find_turns
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.judge.flight import naming_a_swap
from relrir_torch.ranging.judge.sample_rate import WrongRate
from relrir_torch.ranging.judge.two_way import CLEAR_CONTRAST_DB, flight_in_turns
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.refusals import NoMatch, unrelated
from relrir_torch.ranging.shared_sound import align_sound, on_shared_sound

_SOUND_RANGE_DB = 20  # Levels within this of the loudest hold the sound.
_MAX_BEEP_LEVELS = 2  # A sound of no more levels resembles any knock at some rate, so it cannot show a wrong one.


class BothPlay(InputError):
    """The pair is a two-way one."""


def one_way_crossing(near: BandRecording, far: BandRecording) -> Crossing:
    """The loudest sound that both recordings share. Raises unless it comes from the near device alone."""
    try:
        return naming_a_swap(_crossing, near, far)
    except WrongRate:
        if (near.levels_db > -_SOUND_RANGE_DB).sum() > _MAX_BEEP_LEVELS:
            raise
    raise unrelated(near.recording, far.recording)


def _crossing(near: BandRecording, far: BandRecording) -> Crossing:
    alignment, candidate = search(near, far, lambda each: (align_sound(near, far, each), each), anywhere=True)
    if _both_play(alignment):
        raise BothPlay(
            f"both devices play in {near.name} and {far.name}: let only the near one play, or use "
            "`relrir estimate --clock two-way`, which is also far more accurate"
        )
    return Crossing.of(on_shared_sound(alignment, may_repeat=candidate.has_rivals))


def _both_play(alignment: Alignment) -> bool:
    near, far, lag_s = alignment.near, alignment.far, alignment.strongest_s
    try:
        turns = find_turns(near, far, lag_s)
        is_likely = turns.contrast_db >= CLEAR_CONTRAST_DB
        return is_likely and bool(flight_in_turns(near, far, LagCandidate(alignment.span, lag_s), turns))
    except NoMatch:
        return False
