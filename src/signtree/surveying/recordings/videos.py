"""Gives each sequence of clips its GPS track and its clock."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from signtree.core.errors import SigntreeError
from signtree.surveying.recordings.context import DiscoveryContext
from signtree.surveying.recordings.continuity import link_split_clips
from signtree.surveying.recordings.files import Clip
from signtree.surveying.recordings.grouping import ClipSequence, group_clips
from signtree.surveying.recordings.naming import parse_chapter
from signtree.surveying.recordings.recording import MediaFile, Recording
from signtree.surveying.recordings.time_lapse import resolve_time_scale
from signtree.telemetry.clock import (
    CameraClock,
    ClockCandidate,
    ClockHypothesis,
    list_hypotheses,
    rank_hypotheses,
)
from signtree.telemetry.logs import LogCollection
from signtree.telemetry.track import merge_tracks


@dataclass(frozen=True)
class _Video:
    """A sequence, the logs that may position it, and whether the user chose those logs."""

    sequence: ClipSequence
    clock: CameraClock | None
    logs: LogCollection | None
    is_log_required: bool
    messages: tuple[str, ...]


def add_video_recordings(clips: Sequence[Clip], context: DiscoveryContext) -> None:
    """Add a recording or a failure to `context.result` for each sequence of `clips`."""
    cameras: defaultdict[Hashable, list[_Video]] = defaultdict(list)
    sequences = group_clips(link_split_clips(clips), context.time_scale)
    is_unreadable = not sequences and context.result.failures
    if context.start_utc_s is not None and len(sequences) != 1 and not is_unreadable:
        problem = f"is for exactly one video, but the footage has {len(sequences)}"
        raise SigntreeError("--start", problem, "Survey each by itself")
    for sequence in sequences:
        try:
            video = _select_logs(sequence, context)
        except SigntreeError as error:
            context.result.failures.append(error)
        else:
            cameras[sequence.clips[0].camera_key].append(video)
    for videos in cameras.values():
        rankings = rank_hypotheses([_list_hypotheses(video, context) for video in videos])
        for video, ranking in zip(_report_equal_clocks(videos), rankings, strict=True):
            is_stray = not ranking and any(rankings)
            if recording := _locate_video(video, ranking, is_stray, context):
                context.result.recordings.append(recording)


def _report_equal_clocks(videos: Sequence[_Video]) -> Iterator[_Video]:
    """Add a message to each video that takes the same timestamp as an earlier one."""
    first_paths: dict[CameraClock, str] = {}
    for video in videos:
        clip = video.sequence.clips[0]
        clock = clip.metadata.clock if video.logs and not clip.telemetry else None
        if clock and (other_path := first_paths.setdefault(clock, clip.path)) != clip.path:
            message = (
                f"{clip.path} has the timestamp of {other_path}, and is taken as another camera's. "
                "If it continues that file, survey it by itself with --start"
            )
            video = replace(video, messages=(*video.messages, message))
        yield video


def _select_logs(sequence: ClipSequence, context: DiscoveryContext) -> _Video:
    """The order is `--track`, a log of the same name, embedded GPS, and other logs on the card."""
    first = sequence.clips[0]
    sidecar_paths = [clip.log_path for clip in sequence.clips if clip.log_path]
    sidecars = context.read_logs(sidecar_paths, is_required=not context.explicit_logs)
    logs = context.explicit_logs or sidecars
    is_log_required = logs is not None
    has_telemetry = any(clip.telemetry for clip in sequence.clips)
    if not logs and not has_telemetry:
        logs = context.card_logs
    clock = first.metadata.clock
    chapter = parse_chapter(first.path)
    if clock and clock.marks_end is None and (sequence.marks_end or sequence.is_split):
        clock = replace(clock, marks_end=not sequence.is_split)
    messages: tuple[str, ...] = ()
    if logs and not has_telemetry:
        is_clock_explicit = context.start_utc_s is not None or context.time_offset_s
        if chapter and chapter.position > 0 and not is_clock_explicit:
            raise SigntreeError(
                first.path,
                f"is chapter {chapter.position + 1} of a GoPro video, so its creation_time may be "
                "that of chapter 1",
                "Survey it with the earlier chapters, or give its first moment with --start",
            )
        if context.time_scale is None:
            sequence, messages = resolve_time_scale(sequence, sidecars)
    return _Video(sequence, clock, logs, is_log_required, messages)


def _list_hypotheses(video: _Video, context: DiscoveryContext) -> list[ClockHypothesis]:
    if not video.clock or not video.logs:
        return []
    recording = _build_recording(video, marks_end=False)
    return list_hypotheses(
        video.clock,
        recording.files[0].duration_s,
        recording.duration_s,
        video.logs.track,
        context.time_offset_s,
    )


def _locate_video(
    video: _Video, ranking: list[ClockHypothesis], is_stray: bool, context: DiscoveryContext
) -> Recording | None:
    recording = _build_recording(video, ranking[0].marks_end if ranking else False)
    embedded = _attach_telemetry(recording, video, context)
    nominal = _get_nominal_clock(video, embedded, context)
    problem = "has no track, so its signs get no position. Give one with --track"
    message = f"{recording.name} {problem}"
    if video.logs:
        for candidates in _list_clock_sources(video, ranking, embedded, context):
            if located := context.attach_logs(recording, video.logs, candidates):
                return located
        start_s = nominal.start_utc_s if nominal else None
        error = context.build_mismatch_error(recording, video.logs, start_s, is_stray)
        if video.is_log_required:
            context.result.failures.append(error)
            return embedded
        message = f"{error} Its signs get no position"
    return embedded or replace(
        recording,
        has_timestamps=nominal is not None,
        clock_candidates=(nominal,) if nominal else (),
        messages=(*recording.messages, message),
    )


def _list_clock_sources(
    video: _Video,
    ranking: list[ClockHypothesis],
    embedded: Recording | None,
    context: DiscoveryContext,
) -> list[Sequence[ClockCandidate]]:
    """Return the sets of candidates to try against the logs, most trusted first."""
    if explicit_clock := _get_explicit_clock(context):
        return [[explicit_clock]]
    stamped = [hypothesis.candidate for hypothesis in ranking]
    if not ranking and video.clock:
        # The footage may lie in a gap of the log.
        stamped = [_get_stamped_clock(video, video.clock, context)]
    if not embedded or not embedded.has_timestamps:
        return [stamped]
    gps_clock = embedded.clock_candidates[0]
    if not any(c.telemetry and c.telemetry.has_satellite_time for c in video.sequence.clips):
        return [stamped] if ranking else [[replace(gps_clock, is_exact=False)]]
    # The user's offset is documented to correct creation_time.
    return [stamped, [gps_clock]] if context.time_offset_s else [[gps_clock]]


def _get_explicit_clock(context: DiscoveryContext) -> ClockCandidate | None:
    if context.start_utc_s is None:
        return None
    return ClockCandidate(context.start_utc_s + context.time_offset_s, "--start", is_exact=True)


def _get_stamped_clock(
    video: _Video, clock: CameraClock, context: DiscoveryContext
) -> ClockCandidate:
    first_file_s = video.sequence.get_duration(video.sequence.clips[0])
    start_s = clock.timestamp_s + context.time_offset_s - bool(clock.marks_end) * first_file_s
    return ClockCandidate(start_s, clock.source, is_exact=False)


def _get_nominal_clock(
    video: _Video, embedded: Recording | None, context: DiscoveryContext
) -> ClockCandidate | None:
    """Return the best clock that needs no log."""
    if explicit_clock := _get_explicit_clock(context):
        return explicit_clock
    if embedded and embedded.has_timestamps:
        return embedded.clock_candidates[0]
    return _get_stamped_clock(video, video.clock, context) if video.clock else None


def _build_recording(video: _Video, marks_end: bool) -> Recording:
    sequence = video.sequence
    first = sequence.clips[0]
    offsets_s = sequence.compute_offsets(marks_end or sequence.marks_end)
    messages = list(video.messages)
    if sequence.time_scale != 1 and not messages:
        messages.append(f"one second of {first.path} is {sequence.time_scale:.4g} real seconds")
    if first.metadata.is_unstitched:
        messages.append(
            f"{first.path} is unstitched 360-degree video, in which signs are located badly. "
            "Export it as equirectangular video"
        )
    return Recording(
        name=first.path,
        kind="video",
        files=tuple(
            MediaFile(clip.path, offset_s, sequence.get_duration(clip), clip.content_id)
            for clip, offset_s in zip(sequence.clips, offsets_s, strict=True)
        ),
        time_scale=sequence.time_scale,
        camera_hints=first.camera_hints,
        messages=tuple(messages),
    )


def _attach_telemetry(
    recording: Recording, video: _Video, context: DiscoveryContext
) -> Recording | None:
    """Return `recording` on the track that its clips embed, or None if they embed none."""
    sources = [
        (clip.telemetry, file.offset_s)
        for clip, file in zip(video.sequence.clips, recording.files, strict=True)
        if clip.telemetry
    ]
    if not sources:
        return None
    name = sources[0][0].format_name
    gps_starts_s = [each.start_utc_s - offset_s for each, offset_s in sources if each.start_utc_s]
    if gps_starts_s:
        start_s, description = gps_starts_s[0], f"{name} time"
    elif nominal := _get_nominal_clock(video, None, context):
        start_s, description = nominal.start_utc_s - context.time_offset_s, nominal.description
    else:
        start_s, description = 0.0, "none: the fixes are matched by frame"
    tracks = [
        track
        for telemetry, offset_s in sources
        if (track := telemetry.build_track(start_s + offset_s, recording.time_scale))
    ]
    if not tracks:
        return None
    track = merge_tracks(tracks, f"embedded GPS ({name})")
    messages = list(recording.messages)
    coverage = track.compute_coverage(start_s, recording.duration_s)
    if coverage < 0.98:
        messages.append(f"{recording.name} has a GPS fix for {coverage:.0%} of its duration")
    if offset_s := context.time_offset_s:
        if track.compute_coverage(start_s + offset_s, recording.duration_s) > coverage / 2:
            start_s += offset_s
            description += f", with --time-offset {offset_s:.10g}"
        else:
            messages.append(f"--time-offset does not apply to the embedded GPS of {recording.name}")
    return replace(
        recording,
        has_timestamps=start_s > abs(context.time_offset_s),
        track=track,
        clock_candidates=(ClockCandidate(start_s, description, is_exact=True),),
        messages=tuple(messages),
    )
