"""Reads image files, Pillow images and arrays as upright RGB."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from signtree.core.arrays import ByteArray
from signtree.core.errors import SigntreeError
from signtree.core.extras import require_extra
from signtree.core.paths import PathLike
from signtree.media.pixel_formats import ChannelOrder as ChannelOrder
from signtree.media.pixel_formats import convert_array_to_image, convert_to_rgb

ImageSource = PathLike | Image.Image | ByteArray

_SUPPORTED_SUFFIXES = (
    ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg "
    ".pbm .pgm .png .pnm .ppm .tif .tiff .webp"
)
# Some phones write JPEG XL. It is listed so that it gets an error instead of being skipped.
_UNSUPPORTED_SUFFIXES = ".jxl"
IMAGE_SUFFIXES = frozenset(f"{_SUPPORTED_SUFFIXES} {_UNSUPPORTED_SUFFIXES}".split())
# The allowlist excludes the decoders that start other programs: EPS runs Ghostscript.
_PILLOW_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "WEBP", "TIFF", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
_UPLOAD_NAME = "the upload"

MAX_PIXELS = 256_000_000
_PILLOW_DEFAULT_LIMIT = 89_478_485
# Pillow refuses images over twice its global limit, which would exclude 360-degree panoramas.
# A limit that the host program has set is left unchanged.
if Image.MAX_IMAGE_PIXELS == _PILLOW_DEFAULT_LIMIT:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2


def read_image(source: ImageSource, channels: ChannelOrder = "rgb") -> Image.Image:
    """Return `source` as an upright 8-bit RGB image.

    Args:
        source: A file, a Pillow image or a uint8 array.
        channels: The channel order of an array. Ignored for other sources.

    Raises:
        SigntreeError: `source` is missing, damaged, too large or not an image.
    """
    if isinstance(source, np.ndarray):
        return convert_to_rgb(convert_array_to_image(source, channels), "array")
    return convert_to_rgb(open_upright(source), _get_source_name(source))


def read_upload(file: BinaryIO, max_pixels: int) -> Image.Image:
    """Like `read_image`, for an uploaded file of at most `max_pixels`."""
    with _convert_decoder_errors(_UPLOAD_NAME):
        image = _open_image(file, _UPLOAD_NAME)
        if image.width * image.height > max_pixels:
            problem = f"is {image.width}x{image.height}, over {max_pixels:,} pixels"
            raise SigntreeError(_UPLOAD_NAME, problem, "Downscale it")
        image = _decode_upright(image, file)
    return convert_to_rgb(image, _UPLOAD_NAME)


def check_channels(channels: ChannelOrder) -> None:
    if channels not in ("rgb", "bgr"):
        raise SigntreeError("channels", f"is {channels!r}", 'Use "rgb" or "bgr"')


def open_upright(source: PathLike | Image.Image) -> Image.Image:
    """Decode a file or copy a Pillow image, and apply its EXIF orientation. The mode is kept."""
    if not isinstance(source, str | os.PathLike | Image.Image):
        remedy = "Pass a path, a Pillow image or an array"
        raise SigntreeError(type(source).__name__, "is not an image", remedy)
    source_name = _get_source_name(source)
    with _convert_decoder_errors(source_name):
        if isinstance(source, Image.Image):
            image = ImageOps.exif_transpose(source)
            # The copy loses the format, on which the value range depends.
            image.format = source.format
        else:
            with open(source, "rb") as file:
                image = _decode_upright(_open_image(file, source), file)
    if 0 in image.size:
        problem = f"has no pixels (its size is {image.width}x{image.height})"
        raise SigntreeError(source_name, problem, "Check the box that it was cropped with")
    return image


@contextmanager
def open_image_header(path: PathLike) -> Iterator[Image.Image]:
    """Open an image without decoding it. Errors inside the block become `SigntreeError`."""
    with _convert_decoder_errors(path), open(path, "rb") as file, _open_image(file, path) as image:
        yield image


def read_upright_size(path: PathLike) -> tuple[int, int]:
    """Return the width and height that `read_image` gives, from the file's header alone."""
    with open_image_header(path) as image:
        # For TIFF, Pillow reports the upright size already.
        if image.format != "TIFF" and _get_orientation(image) in _TRANSPOSING_ORIENTATIONS:
            return image.height, image.width
        return image.size


def read_exif(path: PathLike) -> tuple[dict[int, Any], dict[int, Any]]:
    """Return an image's EXIF tags and its GPS tags, from the file's header alone."""
    with open_image_header(path) as image:
        exif = Image.Image.getexif(image)
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}, exif.get_ifd(ExifTags.IFD.GPSInfo)


def is_stored_upright(path: PathLike) -> bool:
    """Return whether the file's EXIF orientation leaves its pixels unchanged."""
    with open_image_header(path) as image:
        return _get_orientation(image) not in range(2, 9)


def _open_image(file: BinaryIO, source_name: PathLike) -> Image.Image:
    """Parse the header. The format follows from the content, since suffixes are often wrong."""
    header = file.read(32)
    file.seek(0)
    # AVIF shares HEIF's container and some of its brands, but Pillow decodes it.
    if header[4:8] != b"ftyp" or header[8:12] not in _HEIF_BRANDS or b"avif" in header:
        return Image.open(file, formats=_PILLOW_FORMATS)
    require_extra("video", os.fspath(source_name))
    import pi_heif

    pi_heif.register_heif_opener()
    return Image.open(file, formats=["HEIF"])


def _decode_upright(image: Image.Image, file: BinaryIO) -> Image.Image:
    """Decode `image`, which was opened from `file`, and apply its EXIF orientation."""
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO"):
            raise
        from signtree.media.jpeg import decode_unterminated_jpeg

        file.seek(0)
        recovered_image = decode_unterminated_jpeg(file.read())
        if recovered_image is None:
            raise
        image = recovered_image
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _get_source_name(source: PathLike | Image.Image) -> PathLike:
    return "image" if isinstance(source, Image.Image) else source


def _get_orientation(image: Image.Image) -> object:
    # The PNG plugin's override of `getexif` would decode the whole image first.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation)


@contextmanager
def _convert_decoder_errors(source_name: PathLike) -> Iterator[None]:
    try:
        yield
    except SigntreeError:
        raise
    except Image.DecompressionBombError as error:
        problem = f"has too many pixels (the limit is {2 * (Image.MAX_IMAGE_PIXELS or 0):,})"
        raise SigntreeError(source_name, problem, "Downscale it") from error
    except UnidentifiedImageError as error:
        is_empty = os.path.isfile(source_name) and not os.path.getsize(source_name)
        problem = "is empty" if is_empty else "is not an image in a known format"
        remedy = f"Use one of {', '.join(_PILLOW_FORMATS)}, HEIC"
        raise SigntreeError(source_name, problem, remedy) from error
    # Pillow's decoders report corruption through many unrelated exception types.
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise SigntreeError(source_name, error.strerror.lower(), "Check the path") from error
        problem = f"is damaged ({error})"
        raise SigntreeError(source_name, problem, "Copy or export it again") from error
