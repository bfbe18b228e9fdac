"""Draws a contact sheet: one titled row of thumbnails per class."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from signtree.core.arrays import ByteArray

_TILE_SIDE_PX = 48
_GAP_PX = 2
_TITLE_HEIGHT_PX = 16
_MARGIN_PX = 16
_MIN_TILES_PER_ROW = 6
_MAX_TITLE_LENGTH = 40


def draw_contact_sheet(images_by_title: Mapping[str, Sequence[ByteArray]], path: Path) -> None:
    """Draw each title above its RGB or RGBA images, in columns that make a near-square sheet."""
    tile_stride_px = _TILE_SIDE_PX + _GAP_PX
    tiles_per_row = max(_MIN_TILES_PER_ROW, *map(len, images_by_title.values()))
    cell_width_px = tiles_per_row * tile_stride_px + _MARGIN_PX
    cell_height_px = _TITLE_HEIGHT_PX + _TILE_SIDE_PX + 3 * _GAP_PX
    column_count = max(1, round(math.sqrt(len(images_by_title) * cell_height_px / cell_width_px)))
    row_count = math.ceil(len(images_by_title) / column_count)
    sheet_size = (
        column_count * cell_width_px + _MARGIN_PX,
        row_count * cell_height_px + 2 * _MARGIN_PX,
    )
    sheet = Image.new("RGB", sheet_size, "#dde1e4")
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 12)
    for cell_index, (title, images) in enumerate(images_by_title.items()):
        column, row = divmod(cell_index, row_count)
        left = _MARGIN_PX + column * cell_width_px
        top = _MARGIN_PX + row * cell_height_px
        ImageDraw.Draw(sheet).text((left, top), title[:_MAX_TITLE_LENGTH], "black", font)
        for tile_index, image in enumerate(images):
            tile = Image.fromarray(image).convert("RGBA").resize((_TILE_SIDE_PX, _TILE_SIDE_PX))
            sheet.paste(tile, (left + tile_index * tile_stride_px, top + _TITLE_HEIGHT_PX), tile)
    sheet.save(path)
