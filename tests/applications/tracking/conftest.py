import pytest

from relrir_torch.simulate import Recorder
from tests.applications.tracking.shared_walk import WALK
from tests.scenes import RATE, speech


@pytest.fixture(scope="module")
def heard(corpus):
    """The near and far signals of speech during `WALK`."""
    near, far = WALK.hear(speech(corpus, 12))
    return near, Recorder().capture(far, RATE)
