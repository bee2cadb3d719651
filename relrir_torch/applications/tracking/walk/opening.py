"""The lag between two clocks to within a room's length, from sound during which the wearer may move."""

from contextlib import suppress

from relrir_torch.ranging.align.alignment import align, loudest_span
from relrir_torch.ranging.align.search import LagCandidate, is_heard, search
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.refusals import NoMatch, unrelated

_SPREAD_S = 0.016  # The pieces of sound that vote for one lag may differ from it by this much, which is 5 m of path.
_FAINT_SPAN_S = 8


def rough_lag_s(near: BandRecording, far: BandRecording) -> float:
    """How much later the far clock reads when the first shared sound arrives, or one of its echoes.

    Raises:
        NoMatch: The recordings share no sound.
    """

    def attempt(candidate: LagCandidate) -> float:
        if is_heard(near, far, candidate, _SPREAD_S):
            return candidate.lag_s
        # Sound that is too faint for single pieces adds up if the wearer rests.
        span = near.loudest(round(_FAINT_SPAN_S * near.rate_hz), loudest_span(near, far, candidate))
        with suppress(NoMatch):
            return Crossing.of(align(near, far, span, candidate.lag_s, may_move=True)).arrival.delay_s
        raise unrelated(near.recording, far.recording)

    return search(near, far, attempt, spread_s=_SPREAD_S, from_start=True)
