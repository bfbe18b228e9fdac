"""The sparse search must find what every-frame processing finds, with a fraction of the work."""

import av
import numpy as np
import pytest
from factories import load_example_template, render_street
from PIL import Image

import signtree
from signtree.inference.proposals import ProposalDetector
from signtree.media.video import VideoFrame
from signtree.tracking.pipeline import TrackingPipeline
from signtree.tracking.search_schedule import SearchScheduler

SIZE = (1280, 720)
FRAME_AREA_PX = SIZE[0] * SIZE[1]


def render_frames(get_placements, frame_count, fps=30, size=SIZE, aspect_ratio=1):
    """Yield decoded frames. `get_placements` maps a time to the signs of `render_street`."""
    background = render_street([], size)
    for index in range(frame_count):
        image = background.copy()
        for name, left, top, side in get_placements(index / fps):
            sprite = load_example_template(name).resize((round(aspect_ratio * side), round(side)))
            image.paste(sprite, (round(left), round(top)), sprite)
        decoded = av.VideoFrame.from_image(image).reformat(format="yuv420p")
        yield VideoFrame(index, index / fps, 0, decoded)


def project_sign(name, right_m, ahead_m):
    """Return the placement of a 0.7 m sign through a 90 degree lens, if it is within 40 m."""
    if not 1 < ahead_m < 40:
        return []
    scale = 640 / ahead_m
    return [(name, 640 + scale * right_m, 360 - scale * 1.5, scale * 0.7)]


def track_signs(model, frames, threads=1, get_speed_mps=None, **options):
    pipeline = TrackingPipeline(model.detector)
    results = pipeline.track_frames_sparsely(
        frames, SearchScheduler(get_speed_mps), threads, **options
    )
    return [record for _, update in results for record in update.records] + pipeline.finish()


@pytest.fixture
def finder_areas_px(monkeypatch):
    """The area of each of the finder's inputs."""
    areas_px = []
    detect_pixels = ProposalDetector._detect_pixels

    def record_area(detector, pixels):
        areas_px.append(pixels.shape[0] * pixels.shape[1])
        return detect_pixels(detector, pixels)

    monkeypatch.setattr(ProposalDetector, "_detect_pixels", record_area)
    return areas_px


@pytest.mark.parametrize("fps", [30, 10, 5])
def test_signs_passed_at_motorway_speed_give_one_record_each(bundled, fps):
    def get_placements(time_s):
        driven_m = 36 * time_s
        return project_sign("no-entry", 5, 45 - driven_m) + project_sign(
            "give-way", -7, 62 - driven_m
        )

    records = track_signs(bundled, render_frames(get_placements, 2 * fps, fps))
    assert [record.label for record in records] == ["17", "13"]
    assert all(record.box[2] - record.box[0] > 30 for record in records)


@pytest.mark.parametrize("first_index", [5, 6, 7, 8])
def test_sign_that_crosses_side_camera_in_four_frames_is_found(bundled, first_index):
    def get_placements(time_s):
        offset = round(30 * time_s) - first_index
        return [("no-entry", 700 - 60 * offset, 200, 120)] if 0 <= offset < 4 else []

    (record,) = track_signs(bundled, render_frames(get_placements, 16))
    assert record.label == "17"


@pytest.mark.parametrize("height_px", [64, 72])
def test_window_keeps_narrow_sign_wide_enough_to_detect(bundled, height_px):
    def get_placements(time_s):
        return [("give-way", 700 - 300 * time_s, 200, height_px)]

    frames = list(render_frames(get_placements, 12, aspect_ratio=0.3))
    pipeline = TrackingPipeline(bundled.detector)
    list(pipeline.track_frames(frames, 1))
    (expected,) = pipeline.finish()
    (record,) = track_signs(bundled, frames)
    assert record.label == expected.label == "13"
    assert record.score == pytest.approx(expected.score, abs=0.05)


def test_standing_costs_little_and_small_sign_that_appears_is_found(bundled, finder_areas_px):
    def get_placements(time_s):
        return [("give-way", 900, 200, 50)] + [("no-entry", 300, 300, 17)] * (time_s > 2)

    records = track_signs(bundled, render_frames(get_placements, 120))
    assert [record.label for record in records] == ["13", "17"]
    assert records[0].first_time == 0
    assert records[0].last_time > 3.5
    # The first frame, the first search at each scale, and windows. Every frame in full is 128.
    assert sum(finder_areas_px) < 4 * FRAME_AREA_PX


def test_search_rate_follows_speed(bundled, finder_areas_px):
    frames = [
        VideoFrame(index, index / 30, 0, decoded.reformat(format="yuv420p"))
        for index in range(60)
        for decoded in [av.VideoFrame.from_ndarray(np.full((720, 1280, 3), 4 * index, np.uint8))]
    ]
    full_search_counts = []
    for get_speed_mps in (lambda _: 10, None, lambda _: 44):
        finder_areas_px.clear()
        track_signs(bundled, frames, get_speed_mps=get_speed_mps)
        full_search_counts.append(finder_areas_px.count(FRAME_AREA_PX))
    # The first and the last frame, and one every 16 m at no less than 20 m/s.
    assert full_search_counts == [2 + 2, 2 + 3, 2 + 5]


def test_time_lapse_sign_in_single_frame_is_found(bundled):
    frames = render_frames(lambda time_s: [("no-entry", 300, 300, 18)] * (time_s == 2), 5, fps=1)
    assert [record.label for record in track_signs(bundled, frames)] == ["17"]


@pytest.mark.parametrize(("capture_fps", "shift_px"), [(None, 120), (3, 0)])
def test_detect_finds_brief_small_sign_in_time_lapse(bundled, tmp_path, capture_fps, shift_px):
    """Either the header or the image motion shows that 30 frames cover more than a second."""
    levels = np.random.default_rng(0).integers(60, 200, (6, 24), np.uint8)
    panorama = Image.fromarray(levels).resize((2880, 720), Image.Resampling.BICUBIC).convert("RGB")
    sprite = load_example_template("no-entry").resize((18, 18))
    with av.open(tmp_path / "a.mp4", "w", options={"movflags": "use_metadata_tags"}) as container:
        if capture_fps:
            container.metadata["com.android.capture.fps"] = str(capture_fps)
        stream = container.add_stream("libx264", 30, options={"preset": "ultrafast", "qp": "10"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for index in range(12):
            image = panorama.crop((shift_px * index, 0, shift_px * index + SIZE[0], SIZE[1]))
            if 4 <= index < 7:
                image.paste(sprite, (700 + 10 * index, 300), sprite)
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    (found,) = signtree.detect(tmp_path / "a.mp4", bundled)
    assert [(record.label, record.sightings) for record in found.signs] == [("17", 3)]


def test_run_resumed_at_idle_frame_repeats_records_on_any_thread_count(bundled):
    def get_placements(time_s):
        driven_m = 30 * time_s
        return project_sign("no-entry", 5, 15 - driven_m) + project_sign(
            "give-way", 4, 102 - driven_m
        )

    frames = list(render_frames(get_placements, 52, fps=15))
    pipeline = TrackingPipeline(bundled.detector)
    start_index = next(
        detected.source.index + 1
        for detected, _ in pipeline.track_frames_sparsely(frames, SearchScheduler(), 1)
        if pipeline.tracker.is_idle
    )
    _, expected = track_signs(bundled, frames)
    (resumed,) = track_signs(bundled, frames, threads=2, start_index=start_index)
    np.testing.assert_array_equal(resumed.trail, expected.trail)


def test_only_few_frames_are_decoded_ahead(bundled):
    decoded_indices = []

    def iter_frames():
        for frame in render_frames(lambda _: [], 40):
            decoded_indices.append(frame.index)
            yield frame

    pipeline = TrackingPipeline(bundled.detector)
    for detected, _ in pipeline.track_frames_sparsely(iter_frames(), SearchScheduler(), 2):
        assert decoded_indices[-1] - detected.source.index <= 12
