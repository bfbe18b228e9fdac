"""From a recording's pixel tracks and trajectory to a calibration, signs and their positions."""

from signtree.surveying.localization.appearance import compute_appearance
from signtree.surveying.localization.calibration import Calibration
from signtree.surveying.localization.localize import (
    LocalizationResult,
    RecordingLocalization,
    localize_tracks,
)
from signtree.surveying.localization.pixel_track import PixelTrack

__all__ = [
    "Calibration",
    "LocalizationResult",
    "PixelTrack",
    "RecordingLocalization",
    "compute_appearance",
    "localize_tracks",
]
