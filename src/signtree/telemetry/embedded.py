"""GPS fixes that are synchronized with a video's frames."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.telemetry.extraction import extract_fixes
from signtree.telemetry.extractors import SourceFile
from signtree.telemetry.track import MAX_TIMESTAMP_S, Fix, GpsTrack, build_track

# Timestamps of whole seconds give no usable rate over a shorter span.
_MIN_RATE_SPAN_S = 3.0
# A rate between this and its inverse is timestamp jitter in a real-time video.
_MIN_TIME_LAPSE_SCALE = 1.6
# Beyond this, the rate varies (GoPro's automatic TimeWarp) or the video was cut.
_MAX_RESIDUAL_S = 2.0


@dataclass(frozen=True)
class EmbeddedTelemetry:
    """The fixes of one video, each with its `media_time_s`.

    Attributes:
        start_utc_s: The first frame's time, or None if the fixes have no date.
        time_scale: Real seconds per media second, or None if the timestamps do not show it.
        has_satellite_time: The timestamps are the receiver's, not the camera's.
    """

    format_name: str
    fixes: list[Fix]
    start_utc_s: float | None
    time_scale: float | None
    has_satellite_time: bool

    def build_track(self, start_utc_s: float, time_scale: float) -> GpsTrack | None:
        """Return the track for a video that starts at `start_utc_s` and has `time_scale`.

        The receiver's timestamps are kept if they agree with that clock. Otherwise each fix
        takes its frame's time, so that it stays with that frame.
        """
        timestamps_s, media_times_s = _get_times(self.fixes)
        frame_times_s = start_utc_s + media_times_s * time_scale
        shifted_s = timestamps_s + (start_utc_s - (self.start_utc_s or 0))
        agrees = bool((np.abs(shifted_s - frame_times_s) <= _MAX_RESIDUAL_S).all())
        # Whole-second timestamps on faster fixes would discard all but one a second.
        is_resolved = len(np.unique(timestamps_s)) > len(timestamps_s) / 1.5
        times_s = shifted_s if self.has_satellite_time and agrees and is_resolved else frame_times_s
        fixes = (
            fix._replace(timestamp_s=time_s)
            for fix, time_s in zip(self.fixes, times_s.tolist(), strict=True)
        )
        return build_track(fixes, self.format_name)


def read_embedded_telemetry(source: SourceFile) -> EmbeddedTelemetry | None:
    """Read the GPS in a video or its SubRip file. Return None if the receiver had no fix."""
    extraction = extract_fixes(source)
    fixes = [fix for fix in extraction.fixes if abs(fix.media_time_s) < MAX_TIMESTAMP_S]
    if not fixes:
        return None
    dated = [fix for fix in fixes if 0 < fix.timestamp_s < MAX_TIMESTAMP_S]
    if not dated:
        return EmbeddedTelemetry(extraction.format_name, fixes, None, None, False)
    timestamps_s, media_times_s = _get_times(dated)
    time_scale = _estimate_time_scale(timestamps_s, media_times_s)
    return EmbeddedTelemetry(
        extraction.format_name,
        fixes,
        start_utc_s=float(np.median(timestamps_s - media_times_s * (time_scale or 1))),
        time_scale=time_scale,
        has_satellite_time=not dated[0].is_camera_time,
    )


def _get_times(fixes: list[Fix]) -> tuple[FloatArray, FloatArray]:
    timestamps_s = np.array([fix.timestamp_s for fix in fixes])
    return timestamps_s, np.array([fix.media_time_s for fix in fixes])


def _estimate_time_scale(timestamps_s: FloatArray, media_times_s: FloatArray) -> float | None:
    """Return the median slope over a third of the fixes, which one clock jump does not change."""
    lag = max(len(timestamps_s) // 3, 1)
    media_spans_s = media_times_s[lag:] - media_times_s[:-lag]
    real_spans_s = timestamps_s[lag:] - timestamps_s[:-lag]
    is_valid = (media_spans_s > 0) & (real_spans_s > 0)
    if not is_valid.any() or np.ptp(timestamps_s) < _MIN_RATE_SPAN_S:
        return None
    slope = float(np.median(real_spans_s[is_valid] / media_spans_s[is_valid]))
    if 1 / _MIN_TIME_LAPSE_SCALE < slope < _MIN_TIME_LAPSE_SCALE:
        return 1.0
    return float(f"{slope:.4g}")
