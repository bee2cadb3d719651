"""What ranging is for: following a wearer, choosing a microphone, mapping devices, noticing changes."""

from relrir_torch.applications.geometry.locate import locate_devices
from relrir_torch.applications.geometry.recordings import locate_from_recordings
from relrir_torch.applications.geometry.tables import read_anchors, read_distances
from relrir_torch.applications.ranking import rank_microphones
from relrir_torch.applications.scenes.analysis import analyse_scene
from relrir_torch.applications.tracking.live import Tracker
from relrir_torch.applications.tracking.offline import start_clock, track_distance
from relrir_torch.applications.tracking.walk.calibration import calibrate_from_walk

__all__ = [
    "Tracker",
    "analyse_scene",
    "calibrate_from_walk",
    "locate_devices",
    "locate_from_recordings",
    "rank_microphones",
    "read_anchors",
    "read_distances",
    "start_clock",
    "track_distance",
]
