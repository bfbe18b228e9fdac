"""Unknown-sign prototypes for a catalog's signs on a white backing board.

Such a board resembles the catalog's own boards, above all its zone signs. Once it is rejected,
`inference.backing_boards` finds the sign on it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from signtree.catalogs.encoder import Encoder
from signtree.catalogs.vectors import cluster_embeddings
from signtree.core.arrays import BoolArray, ByteArray, FloatArray, IntArray
from signtree.datasets.prototype_images import compose_prototype_images
from signtree.datasets.splits import subsample_evenly
from signtree.datasets.templates import TEMPLATE_BOX, resize_templates, to_template
from signtree.inference.prototype_head import PrototypeHead
from signtree.models.prototypes import Prototypes
from signtree.taxonomy.classes import OUTLIERS

# The sign's fraction of the board's width, and the lines of text below it.
_LAYOUTS = ((0.8, ()), (0.7, ("7-17 h",)), (0.82, ("Nachts nur",)), (0.76, ("Mo-Sa", "500 m")))
_BOARD_WIDTH_PX = 128
_TOP_MARGIN_PX = 9
_BOTTOM_MARGIN_PX = 6
_LINE_HEIGHT_PX = 26
_FONT_SIZE_PX = 22
_TEMPLATE_SIDE_PX = 64
# A disc covers 75% of its template. A rectangle covers more, and is not mounted on a board.
_MAX_OPAQUE_FRACTION = 0.78
_MAX_SIGN_COUNT = 256
# A board needs a prototype if a class other than its sign's gets more than this probability.
_MAX_RIVAL_PROBABILITY = 0.1
_MAX_PROTOTYPE_COUNT = 32
# Under unit length, so that a zone sign keeps its label when it is equally near to both.
_PROTOTYPE_LENGTH = 0.99


class EmbeddedBoards(NamedTuple):
    """Crops of boards, the encoder's outputs for them, and the class index of each one's sign."""

    crops: ByteArray
    embeddings: FloatArray
    outlier_logits: FloatArray
    labels: IntArray


def embed_backing_boards(
    encoder: Encoder, templates: ByteArray, labels: IntArray
) -> EmbeddedBoards | None:
    """Embed the templates that are not rectangular in each layout, or return None without any."""
    is_mountable = templates[..., 3].mean(axis=(1, 2)) < 255 * _MAX_OPAQUE_FRACTION
    indices = subsample_evenly(np.flatnonzero(is_mountable), _MAX_SIGN_COUNT)
    if not len(indices):
        return None
    signs = [Image.fromarray(template) for template in templates[indices]]
    boards = [board for layout in _LAYOUTS for board in _render_boards(signs, *layout)]
    crops = compose_prototype_images(np.stack(boards), encoder.input_size)
    return EmbeddedBoards(crops, *encoder(crops), np.tile(labels[indices], len(_LAYOUTS)))


def compute_rival_mask(prototypes: Prototypes, boards: EmbeddedBoards) -> BoolArray:
    """Return which boards resemble a class other than that of their sign."""
    probabilities = PrototypeHead(prototypes)(boards.embeddings, boards.outlier_logits)
    probabilities[np.arange(len(probabilities)), boards.labels] = 0
    return np.asarray(
        probabilities[:, : prototypes.class_count].max(axis=1) > _MAX_RIVAL_PROBABILITY
    )


def add_board_prototypes(prototypes: Prototypes, boards: EmbeddedBoards | None) -> Prototypes:
    """Return `prototypes` with unknown-sign prototypes for the boards that it would mislabel."""
    if boards is None or not (has_rival := compute_rival_mask(prototypes, boards)).any():
        return prototypes
    vectors = cluster_embeddings(boards.embeddings[has_rival], _MAX_PROTOTYPE_COUNT)
    unknown_label = prototypes.class_count + OUTLIERS.index("unknown_sign")
    return replace(
        prototypes,
        vectors=np.concatenate([prototypes.vectors, _PROTOTYPE_LENGTH * vectors]),
        labels=np.append(prototypes.labels, np.full(len(vectors), unknown_label)),
    )


def _render_boards(
    signs: list[Image.Image], sign_fraction: float, lines: tuple[str, ...]
) -> list[ByteArray]:
    """Return one RGBA template per sign, which like every template is stretched to a square."""
    side_px = sign_fraction * _BOARD_WIDTH_PX
    left = (_BOARD_WIDTH_PX - side_px) / 2
    top = _TOP_MARGIN_PX if lines else left
    text_top = top + side_px
    height_px = max(
        round(text_top + _LINE_HEIGHT_PX * len(lines) + _BOTTOM_MARGIN_PX), _BOARD_WIDTH_PX
    )
    blank = Image.new("RGBA", (_BOARD_WIDTH_PX, height_px), "white")
    draw = ImageDraw.Draw(blank)
    draw.rounded_rectangle((2, 2, blank.width - 3, blank.height - 3), 6, outline="black")
    font = ImageFont.load_default(_FONT_SIZE_PX)
    for index, line in enumerate(lines):
        center = (blank.width / 2, text_top + _LINE_HEIGHT_PX * (index + 0.55))
        draw.text(center, line, "black", font, "mm", stroke_width=0.5)

    # The signs are pasted at the final size, which takes one resize each.
    template = Image.fromarray(resize_templates(to_template(blank)[None], _TEMPLATE_SIDE_PX)[0])
    corners = np.array([[left, top], [left + side_px, text_top]]) / blank.size
    start, end = np.interp(corners, [0, 1], TEMPLATE_BOX[::2]) * _TEMPLATE_SIDE_PX
    size = np.round(end - start).astype(int).tolist()
    origin = np.round(start).astype(int).tolist()
    boards = []
    for sign in signs:
        board = template.copy()
        board.alpha_composite(sign.resize(size, Image.Resampling.BILINEAR, sign.getbbox()), origin)
        boards.append(np.asarray(board))
    return boards
