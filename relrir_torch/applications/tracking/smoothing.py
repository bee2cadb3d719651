"""Letting later sound correct earlier fixes, by the forward-backward algorithm.

See Rabiner, "A tutorial on hidden Markov models and selected applications in speech recognition", Proceedings of the
IEEE, 1989. Here the backward pass covers a sliding stretch, so that memory does not grow with the recording.
"""

from collections.abc import Iterable, Iterator

from relrir_torch.applications.tracking.delay import FilteredBlock
from relrir_torch.applications.tracking.grid import normalised
from relrir_torch.applications.tracking.likelihood import direct_sound_likelihood
from relrir_torch.applications.tracking.motion_model import MotionModel

_BLOCKS_PER_PASS = 100  # Each backward pass finishes 16 s. Fewer would save memory and repeat more work.
_LOOK_AHEAD_BLOCKS = 50  # Every fix sees at least the next 8 s, which is longer than most pauses.


def smoothed(motion: MotionModel, blocks: Iterable[FilteredBlock]) -> Iterator[FilteredBlock]:
    """The same blocks, each with a belief that rests on the sound before and after it. It is summed over speeds."""
    pending: list[FilteredBlock] = []
    for block in blocks:
        pending.append(block)
        if len(pending) == _BLOCKS_PER_PASS + _LOOK_AHEAD_BLOCKS:
            yield from _backward_pass(motion, pending)[:_BLOCKS_PER_PASS]
            del pending[:_BLOCKS_PER_PASS]
    yield from _backward_pass(motion, pending)


def _backward_pass(motion: MotionModel, blocks: list[FilteredBlock]) -> list[FilteredBlock]:
    corrected = []
    later_likelihood = motion.uniform  # It says how well each state explains all the later blocks.
    for block in reversed(blocks):
        corrected.append(block._replace(belief=normalised(block.belief * later_likelihood).sum(0, keepdim=True)))
        if block.scores is not None:
            later_likelihood = later_likelihood * direct_sound_likelihood(block.scores)
        later_likelihood = motion.step(later_likelihood, backwards=True)
    return corrected[::-1]
