"""Decodes JPEG files that lack the end-of-image marker, which some cameras omit."""

from __future__ import annotations

import io

from PIL import Image, ImageChops

_END_OF_IMAGE = b"\xff\xd9"
# Entropy-coded data without a marker, longer than the decoder's look-ahead. It starts with one
# bits, because the decoder substitutes zero bits for missing data.
_PADDING = bytes(range(0xDB, 0, -7))


def decode_unterminated_jpeg(content: bytes) -> Image.Image | None:
    """Return the image if only the final marker is missing, or None if pixel data is too.

    Appending the marker alone would also accept a truncated file, and fill the rest with gray.
    So the file is decoded again with padding: only if data is missing does the decoder consume
    the padding, and give another result.
    """
    content = content.removesuffix(b"\xff")
    try:
        image = _decode_jpeg(content + _END_OF_IMAGE)
        # A progressive decoder waits for the marker. A baseline decoder stops at the last row.
        terminator = _END_OF_IMAGE if image.info.get("progressive") else b""
        padded_image = _decode_jpeg(content + _PADDING + terminator)
    except OSError:
        return None
    return image if ImageChops.difference(image, padded_image).getbbox() is None else None


def _decode_jpeg(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=["JPEG"])
    image.load()
    return image
