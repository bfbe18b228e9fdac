import numpy as np
import pytest
from motion_inputs import build_drive, track_drive, track_frames
from PIL import Image

from signtree.media.frames import Frame
from signtree.surveying.motion import (
    ImageMotion,
    MotionEstimator,
    concatenate_motion,
    make_motion_thumbnail,
)


def build_texture(width=800, height=216):
    noise = np.random.default_rng(0).integers(0, 256, (height // 12, width // 12), dtype=np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC).convert("RGB")


@pytest.mark.parametrize("shift_px", [0, 1, -7, 45])
def test_flow_measures_a_shift_despite_an_exposure_change(shift_px):
    texture = build_texture()
    first = texture.crop((200, 0, 584, 216))
    second = texture.crop((200 - shift_px, 0, 584 - shift_px, 216)).point(lambda v: v * 0.95 + 10)
    flows_px = track_frames([first, second], [0, 0.1]).flows_px[0]
    errors_px = np.linalg.norm(flows_px - [shift_px / 2, 0], axis=1)
    assert np.sum(errors_px < 0.3) > 45
    assert np.sum(errors_px > 1) < 5


def test_featureless_frames_and_straight_edges_have_no_flow():
    blank = Image.new("RGB", (384, 216), "grey")
    y, x = np.mgrid[:216, :384]
    edge = Image.fromarray(np.uint8(y > 0.37 * x + 20) * 200).convert("RGB")
    for image in (blank, edge):
        assert np.isnan(track_frames([image] * 3, [0, 0.1, 0.2]).flows_px).all()


def test_estimator_tracks_about_ten_pairs_per_second():
    motion = track_frames([build_texture(384)] * 91, np.arange(91) / 30)
    np.testing.assert_allclose(motion.intervals_s, np.add.outer(np.arange(30), [0, 1]) / 10)


@pytest.mark.parametrize("size", [(1, 1), (3, 2000), (2000, 3), (216, 384), (5000, 100)])
def test_estimator_accepts_any_frame_size_and_a_change_of_size(size):
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    motion = track_frames([pixels] * 2 + [build_texture(384)] * 2, [0, 1, 2, 3])
    assert motion.intervals_s.tolist() == [[0, 1], [2, 3]]


def test_thumbnail_is_the_same_for_array_and_image():
    image = build_texture(1920, 1080)
    thumbnail = make_motion_thumbnail(Frame(image))
    assert thumbnail.shape == (108, 192)
    np.testing.assert_array_equal(thumbnail, make_motion_thumbnail(Frame(np.asarray(image))))


@pytest.mark.parametrize("is_empty", [False, True])
def test_image_motion_survives_serialization_exactly(is_empty):
    motion = MotionEstimator().finish() if is_empty else track_drive(build_drive("turn", "stop"))
    data = motion.to_bytes()
    assert len(data) < 1500 + 250 * len(motion)
    for name, values in vars(ImageMotion.from_bytes(data)).items():
        np.testing.assert_array_equal(values, getattr(motion, name), strict=True)


def test_concatenation_scales_media_time_before_adding_offsets():
    motion = track_frames([build_texture(384)] * 2, [0, 0.5])
    joined = concatenate_motion([(motion, 0.0), (motion, 100.0)], time_scale=10)
    assert joined.intervals_s.tolist() == [[0, 5], [100, 105]]
