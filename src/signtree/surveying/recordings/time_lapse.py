"""Recognizes a time-lapse whose rate is neither in its header nor in embedded GPS."""

from __future__ import annotations

import math
from dataclasses import replace

from signtree.core.errors import SigntreeError
from signtree.surveying.recordings.grouping import ClipSequence
from signtree.telemetry.clock import ZONE_STEP_S
from signtree.telemetry.logs import LogCollection

# Cameras' speed settings, and their intervals of 0.5 to 60 seconds at 30 frames per second.
_COMMON_RATES = (5, 6, 8, 10, 12, 15, 20, 30, 60, 120, 150, 300, 900, 1800)
_MIN_PLAYBACK_FPS = 23
_MIN_SUSPECT_RATIO = 4.5
# A log that was recorded for a video starts and ends within this of it.
_EDGE_TOLERANCE_S = 5.0
# A shorter log matches one of the common rates by chance too often.
_MIN_LOG_SPAN_S = 120.0


def resolve_time_scale(
    sequence: ClipSequence, sidecars: LogCollection | None
) -> tuple[ClipSequence, tuple[str, ...]]:
    """Return `sequence` with the rate that its same-named log implies, and a message if any.

    Raises:
        SigntreeError: The video is or seems to be a time-lapse, and its rate is undetermined.
    """
    first = sequence.clips[0]
    metadata = first.metadata
    if sequence.time_scale != 1:
        return sequence, ()
    remedy = "Give the real seconds per second of video with --time-scale"
    playback_s = sequence.compute_offsets(False)[-1] + sequence.clips[-1].metadata.duration_s
    if sidecars and metadata.clock and playback_s > 0:
        log = sidecars.track
        span_s = log.end_s - log.start_s
        edges_s = [log.start_s, *([] if metadata.clock.marks_end is False else [log.end_s])]
        delay_s = min(
            abs(math.remainder(edge_s - metadata.clock.timestamp_s, ZONE_STEP_S))
            for edge_s in edges_s
        )
        # A time-lapse has no sound, and plays at a full frame rate.
        has_time_lapse_format = not metadata.has_audio and metadata.frame_rate >= _MIN_PLAYBACK_FPS
        is_suspect = has_time_lapse_format and span_s > _MIN_SUSPECT_RATIO * playback_s
        rates = [r for r in _COMMON_RATES if abs(r * playback_s - span_s) <= _EDGE_TOLERANCE_S]
        if rates and delay_s <= _EDGE_TOLERANCE_S and (is_suspect or metadata.is_time_lapse):
            evidence = f"plays for {playback_s:.3g} s while {log.source} lasts {span_s:.0f} s"
            if len(rates) == 1 and span_s >= _MIN_LOG_SPAN_S:
                message = f"{first.path} {evidence}, so it is taken as a {rates[0]}x time-lapse"
                return replace(sequence, time_scale=float(rates[0])), (message,)
            problem = f"seems to be a time-lapse: it {evidence}"
            raise SigntreeError(first.path, problem, f"{remedy} (1 if it is real-time video)")
    if metadata.is_time_lapse:
        raise SigntreeError(first.path, "is a time-lapse that does not state its rate", remedy)
    return sequence, ()
