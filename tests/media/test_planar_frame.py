import av
import numpy as np
import pytest
from PIL import Image

from signtree.media.frames import Frame
from signtree.media.planar_frame import PlanarFrame
from signtree.media.video import VideoFrame

SIZE = (330, 190)
PLANAR_FORMATS = ["yuv420p", "yuvj420p", "yuv422p", "yuv444p", "yuv420p10le", "nv12", "p010le"]


class RotatedFrame:
    """A decoded frame with a display matrix, which PyAV cannot attach."""

    def __init__(self, decoded, rotation):
        self._decoded = decoded
        self.rotation = rotation

    def __getattr__(self, name):
        return getattr(self._decoded, name)


def build_pixels(size=SIZE):
    colors = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
    return np.asarray(Image.fromarray(colors).resize(size, Image.Resampling.BICUBIC))


def compute_difference(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


@pytest.mark.parametrize("quarter_turns", [0, 1, 2, -1])
@pytest.mark.parametrize("pixel_format", PLANAR_FORMATS)
def test_regions_equal_those_of_converted_frame(pixel_format, quarter_turns):
    decoded = av.VideoFrame.from_ndarray(build_pixels()).reformat(format=pixel_format)
    expected = Frame(np.rot90(decoded.to_ndarray(format="rgb24"), quarter_turns))
    frame = PlanarFrame(RotatedFrame(decoded, 90 * quarter_turns))
    assert frame.size == expected.size
    rng = np.random.default_rng(0)
    for factor in [1, 2, 4, 8] * 4:
        start = rng.integers(0, 100, 2).tolist()
        end = np.minimum(rng.integers(150, 400, 2), frame.size).tolist()
        regions = [each.reduce_region(*start, *end, factor) for each in (frame, expected)]
        # A reduced region may be shifted by a fraction of its pixel, and keeps subsampled chroma.
        neighbor_difference = compute_difference(regions[1][1:, 1:], regions[1][:-1, :-1])
        assert compute_difference(*regions) < (0.5 if factor == 1 else neighbor_difference)
    assert compute_difference(*(np.asarray(each.to_image()) for each in (frame, expected))) < 0.5
    luma = np.asarray(expected.to_image().convert("L"))[2::4, 2::4]
    assert compute_difference(frame.sample_gray(4), luma) < 8


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("color_range", ["MPEG", "JPEG"])
@pytest.mark.parametrize(("colorspace", "colorspace_tag"), [("ITU601", 6), ("ITU709", 1)])
def test_tagged_range_and_matrix_give_original_colors(
    pixel_format, color_range, colorspace, colorspace_tag
):
    pixels = build_pixels()
    decoded = av.VideoFrame.from_ndarray(pixels).reformat(
        format=pixel_format, dst_colorspace=colorspace, dst_color_range=color_range
    )
    decoded.colorspace = colorspace_tag
    decoded.color_range = {"MPEG": 1, "JPEG": 2}[color_range]
    source = VideoFrame(0, 0, 0, decoded)
    for frame in (source.read(), source.read_lazily()):
        assert compute_difference(frame.get_region(21, 11, 300, 180), pixels[11:180, 21:300]) < 2.5


@pytest.mark.parametrize(("pixel_format", "size"), [("rgb24", SIZE), ("yuv420p", (331, 191))])
def test_other_formats_and_odd_sizes_are_converted_whole(pixel_format, size):
    pixels = build_pixels(size)
    decoded = av.VideoFrame.from_ndarray(pixels).reformat(format=pixel_format)
    frame = VideoFrame(0, 0, 0, decoded).read_lazily()
    assert compute_difference(frame.get_region(0, 0, *size), pixels) < 3
    assert frame.reduce_region(0, 0, *size, 4).shape == (47, 82, 3)


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_region_does_not_depend_on_earlier_regions(quarter_turns):
    decoded = av.VideoFrame.from_ndarray(build_pixels()).reformat(format="yuv420p")
    source = RotatedFrame(decoded, 90 * quarter_turns)
    frame = PlanarFrame(source)
    rng = np.random.default_rng(0)
    for _ in range(100):
        bounds = [*rng.integers(0, 90, 2).tolist(), *rng.integers(90, 191, 2).tolist()]
        expected = PlanarFrame(source).get_region(*bounds)
        np.testing.assert_array_equal(frame.get_region(*bounds), expected)
