"""Joins GoPro chapters and dashcam loop files, and pairs front and rear cameras."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from signtree.core.paths import natural_sort_key
from signtree.surveying.recordings.files import Clip
from signtree.surveying.recordings.naming import (
    are_adjacent,
    get_capture_name,
    get_name_pattern,
    parse_chapter,
)

_MAX_GAP_S = 5.0
_MAX_OVERLAP_S = 5.0
# Timestamps have whole seconds, so a smaller gap or overlap is a rounding error.
_ROUNDING_S = 0.95
_MAX_CHANNEL_DELAY_S = 2


@dataclass(frozen=True)
class ClipSequence:
    """Consecutive clips of one camera.

    Attributes:
        time_scale: Real seconds per playback second.
        marks_end: The clips are only consecutive if their timestamps mark their ends.
    """

    clips: tuple[Clip, ...]
    time_scale: float
    marks_end: bool = False

    @property
    def is_split(self) -> bool:
        """The clips are parts of one video, so its timestamp is not the first part's end."""
        return len(self.clips) > 1 and _is_next_chapter(*self.clips[:2])

    def get_duration(self, clip: Clip) -> float:
        return clip.metadata.duration_s * self.time_scale

    def compute_offsets(self, marks_end: bool) -> list[float]:
        """Return the real seconds from the first clip's start to each clip's start."""
        offsets_s = [0.0]
        # Rounding errors are measured against the timestamps, so that they cannot accumulate.
        stamped_offset_s = 0.0
        for previous, clip in pairwise(self.clips):
            end_s = offsets_s[-1] + self.get_duration(previous)
            stamped_offset_s += _compute_step(previous, clip, self.time_scale, marks_end) or 0
            is_measured = _get_gps_start(previous) and _get_gps_start(clip)
            is_rounded = not is_measured and abs(stamped_offset_s - end_s) < _ROUNDING_S
            offsets_s.append(end_s if is_rounded else stamped_offset_s)
        return offsets_s


def share_telemetry(clips: Sequence[Clip]) -> list[Clip]:
    """Give each clip without GPS that of a simultaneous clip from another channel."""
    donors: dict[Hashable, Clip] = {}
    for clip in clips:
        if clip.telemetry or clip.log_path:
            donors.update(dict.fromkeys(_get_pairing_keys(clip, 0), clip))
    shared = []
    for clip in clips:
        partners = (donors.get(key) for key in _get_pairing_keys(clip, _MAX_CHANNEL_DELAY_S))
        donor = next((other for other in partners if other and _is_pair(clip, other)), None)
        if donor and not clip.telemetry and not clip.log_path:
            clip = replace(clip, telemetry=donor.telemetry, log_path=donor.log_path)
        shared.append(clip)
    return shared


def group_clips(clips: Iterable[Clip], time_scale: float | None) -> list[ClipSequence]:
    """Return the sequences that `clips` form. `time_scale` is the user's option."""
    cameras: defaultdict[tuple[Hashable, float], list[Clip]] = defaultdict(list)
    measured_scales: dict[Hashable, float] = {}
    for clip in sorted(clips, key=_get_sort_key):
        measured = clip.telemetry.time_scale if clip.telemetry else None
        scale = time_scale or measured or clip.metadata.time_scale or 1.0
        # Each clip of one time-lapse measures a slightly different rate.
        known_scale = measured_scales.get(clip.camera_key, scale)
        scale = known_scale if abs(scale / known_scale - 1) < 0.02 else scale
        measured_scales[clip.camera_key] = scale
        cameras[clip.camera_key, scale].append(clip)
    sequences = []
    for (_, scale), camera_clips in cameras.items():
        by_start = _chain_clips(camera_clips, scale, marks_end=False)
        by_end = _chain_clips(camera_clips, scale, marks_end=True)
        marks_end = len(by_end) < len(by_start)
        chains = by_end if marks_end else by_start
        sequences += [ClipSequence(tuple(chain), scale, marks_end) for chain in chains]
    return sequences


def _get_pairing_keys(clip: Clip, tolerance_s: int) -> list[Hashable]:
    keys: list[Hashable] = [get_capture_name(clip.path)]
    if clock := clip.metadata.clock:
        delays_s = sorted(range(-tolerance_s, tolerance_s + 1), key=abs)
        keys += [round(clock.timestamp_s) + delay_s for delay_s in delays_s]
    return keys


def _is_pair(clip: Clip, other: Clip) -> bool:
    clocks = (clip.metadata.clock, other.metadata.clock)
    delay_s = clocks[0].timestamp_s - clocks[1].timestamp_s if clocks[0] and clocks[1] else 0
    return (
        clip.channel != other.channel
        and abs(delay_s) <= _MAX_CHANNEL_DELAY_S
        and are_adjacent(clip.path, other.path)
    )


def _get_gps_start(clip: Clip) -> float | None:
    return clip.telemetry.start_utc_s if clip.telemetry else None


def _get_sort_key(clip: Clip) -> tuple[float, str]:
    clock = clip.metadata.clock
    return clock.timestamp_s if clock else _get_gps_start(clip) or 0, natural_sort_key(clip.path)


def _is_next_chapter(previous: Clip, clip: Clip) -> bool:
    first, second = parse_chapter(previous.path), parse_chapter(clip.path)
    if clip.previous_id == previous.content_id:
        return True
    return bool(first and second and second == (first.number, first.position + 1))


def _compute_step(previous: Clip, clip: Clip, time_scale: float, marks_end: bool) -> float | None:
    """Return the real seconds between the starts of two clips, if their clocks give it."""
    if _is_next_chapter(previous, clip):
        return previous.metadata.duration_s * time_scale
    if (first_s := _get_gps_start(previous)) and (second_s := _get_gps_start(clip)):
        return second_s - first_s
    starts_s = []
    for each in (previous, clip):
        if (clock := each.metadata.clock) is None:
            return None
        is_end = marks_end if clock.marks_end is None else clock.marks_end
        starts_s.append(clock.timestamp_s - is_end * each.metadata.duration_s * time_scale)
    return starts_s[1] - starts_s[0]


def _chain_clips(clips: Sequence[Clip], time_scale: float, marks_end: bool) -> list[list[Clip]]:
    """Append each clip to the chain that it continues best. `clips` are in order of time."""
    chains: list[list[Clip]] = []
    for clip in clips:
        costs = {}
        # One directory may interleave the files of a few cameras.
        for index in range(max(len(chains) - 8, 0), len(chains)):
            previous = chains[index][-1]
            step_s = _compute_step(previous, clip, time_scale, marks_end)
            if step_s is None or not _may_follow(previous, clip):
                continue
            duration_s = previous.metadata.duration_s * time_scale
            max_overlap_s = min(_MAX_OVERLAP_S, duration_s / 2)
            if -max_overlap_s <= step_s - duration_s <= _MAX_GAP_S:
                is_renamed = get_name_pattern(previous.path) != get_name_pattern(clip.path)
                costs[index] = (is_renamed, abs(step_s - duration_s))
        if costs:
            chains[min(costs, key=costs.__getitem__)].append(clip)
        else:
            chains.append([clip])
    return chains


def _may_follow(previous: Clip, clip: Clip) -> bool:
    """A GoPro video continues only in its next chapter."""
    is_gopro = parse_chapter(previous.path) or parse_chapter(clip.path)
    return not is_gopro or _is_next_chapter(previous, clip)
