import io

import numpy as np
import pytest
from camera_files import write_heic
from factories import load_example_sign
from PIL import ExifTags, Image

from signtree import SigntreeError
from signtree.media.images import read_image, read_upload
from signtree.media.preprocessing import resize_square


def has_equal_pixels(actual, expected):
    return np.array_equal(np.asarray(actual), np.asarray(expected))


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("LA", "png"), ("P", "png"), ("P", "gif"), ("RGBA", "png"), ("CMYK", "tif")],
)
def test_other_modes_read_as_rgb_equivalent(tmp_path, mode, suffix):
    image = load_example_sign("stop").convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    assert has_equal_pixels(read_image(tmp_path / f"a.{suffix}"), image.convert("RGB"))
    assert has_equal_pixels(read_image(image), image.convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grayscale_is_scaled_not_clipped(tmp_path, suffix):
    gray = load_example_sign("stop").convert("L")
    Image.fromarray(np.asarray(gray).astype(np.uint16) * 257).save(tmp_path / f"a.{suffix}")
    assert has_equal_pixels(read_image(tmp_path / f"a.{suffix}"), gray.convert("RGB"))


def test_16_bit_color_reads_as_8_bit_equivalent(tmp_path):
    pixels = (np.asarray(load_example_sign("stop")).astype(np.uint16) * 257).astype(">u2")
    (tmp_path / "a.ppm").write_bytes(b"P6 96 96 65535\n" + pixels.tobytes())
    assert has_equal_pixels(read_image(tmp_path / "a.ppm"), load_example_sign("stop"))


def test_transparent_pixels_are_composited_over_white():
    transparent = Image.new("RGBA", (4, 4), (255, 0, 0, 0))
    assert read_image(transparent).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
@pytest.mark.parametrize(("orientation", "angle_deg"), [(3, 180), (6, 90), (8, 270)])
def test_exif_orientation_is_applied(tmp_path, suffix, orientation, angle_deg):
    upright = load_example_sign("keep-left").resize((60, 90))
    exif = Image.Exif()
    path = tmp_path / f"a.{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    upright.rotate(angle_deg, expand=True).save(path, exif=exif, lossless=True)
    assert has_equal_pixels(read_image(path), upright)
    with Image.open(path) as opened:
        assert has_equal_pixels(read_image(opened), upright)


def test_bgr_array_is_reordered_on_request():
    pixels = np.asarray(load_example_sign("stop"))
    assert has_equal_pixels(read_image(pixels[:, :, ::-1], "bgr"), pixels)


@pytest.mark.parametrize(
    "array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8)]
)
def test_invalid_array_error_states_expected_layout(array):
    with pytest.raises(SigntreeError, match="height x width x 3"):
        read_image(array)


def test_resize_square_keeps_whole_tall_image():
    tall = np.zeros((200, 20, 3), np.uint8)
    tall[:20] = (255, 0, 0)
    tall[-20:] = (0, 0, 255)
    square = resize_square(read_image(tall), 40)
    assert (square[0, 0].tolist(), square[-1, -1].tolist()) == ([255, 0, 0], [0, 0, 255])


@pytest.mark.parametrize(
    ("content", "problem"),
    [(b"", "is empty"), (b"text", "is not an image"), (b"P6 30000 30000 255\n", "pixels")],
)
def test_invalid_file_error_names_file_and_cause(tmp_path, content, problem):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(SigntreeError, match=f"bad.png: .*{problem}"):
        read_image(tmp_path / "bad.png")


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "PPM", "WEBP", "BMP"])
def test_truncated_file_is_rejected(tmp_path, image_format):
    buffer = io.BytesIO()
    load_example_sign("stop").save(buffer, image_format)
    for length in np.random.default_rng(0).integers(1, buffer.tell() * 0.9, 10):
        (tmp_path / "truncated").write_bytes(buffer.getvalue()[:length])
        with pytest.raises(SigntreeError):
            read_image(tmp_path / "truncated")


def test_dark_16_bit_pgm_is_not_brightened(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 1 1 65535\n" + (255).to_bytes(2, "big"))
    assert read_image(tmp_path / "a.pgm").getpixel((0, 0)) == (1, 1, 1)
    with Image.open(tmp_path / "a.pgm") as image:
        assert read_image(image).getpixel((0, 0)) == (1, 1, 1)


@pytest.mark.parametrize("mode", ["I", "F"])
def test_32_bit_image_is_rejected_with_cause(tmp_path, mode):
    load_example_sign("stop").convert(mode).save(tmp_path / "a.tif")
    with pytest.raises(SigntreeError, match=f"a.tif: has 32-bit pixels .mode {mode}"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.HEIC", "misnamed.jpg"])
def test_heic_is_decoded_from_file_and_upload(bundled, tmp_path, name):
    path = tmp_path / name
    write_heic(path, np.asarray(load_example_sign("stop")), Image.Exif())
    assert [prediction.label for prediction in bundled.classify(tmp_path)] == ["14"]
    with open(path, "rb") as file:
        assert has_equal_pixels(read_upload(file, 10_000), read_image(path))


def test_avif_is_not_mistaken_for_heic(tmp_path):
    load_example_sign("stop").save(tmp_path / "a.avif")
    assert read_image(tmp_path / "a.avif").size == (96, 96)


JPEG_VARIANTS = {
    "baseline": {},
    "optimized": {"optimize": True, "subsampling": 0},
    "progressive": {"progressive": True},
    "restart markers": {"restart_marker_blocks": 2},
}


def encode_rotated_jpeg(variant):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    buffer = io.BytesIO()
    image = load_example_sign("stop").resize((64, 48))
    image.save(buffer, "JPEG", exif=exif, **JPEG_VARIANTS[variant])
    return buffer.getvalue()


@pytest.mark.parametrize("missing_byte_count", [1, 2])
@pytest.mark.parametrize("variant", JPEG_VARIANTS)
def test_jpeg_without_end_marker_reads_like_complete_file(tmp_path, variant, missing_byte_count):
    content = encode_rotated_jpeg(variant)
    expected = read_upload(io.BytesIO(content), 10_000)
    assert expected.size == (48, 64)
    unterminated = content[:-missing_byte_count]
    (tmp_path / "a.jpg").write_bytes(unterminated)
    assert has_equal_pixels(read_image(tmp_path / "a.jpg"), expected)
    assert has_equal_pixels(read_upload(io.BytesIO(unterminated), 10_000), expected)


@pytest.mark.parametrize("variant", ["baseline", "optimized", "restart markers"])
def test_jpeg_truncated_at_any_byte_of_its_scan_is_rejected(variant):
    content = encode_rotated_jpeg(variant)
    for length in range(content.index(b"\xff\xda"), len(content) - 3):
        with pytest.raises(SigntreeError):
            read_upload(io.BytesIO(content[:length]), 10_000)


def test_progressive_jpeg_truncated_inside_scan_is_rejected():
    content = encode_rotated_jpeg("progressive")
    with pytest.raises(SigntreeError, match="truncated"):
        read_upload(io.BytesIO(content[:-100]), 10_000)
