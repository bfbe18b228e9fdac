"""Procedural sign templates, used as out-of-distribution samples of unknown signs."""

from __future__ import annotations

import math
import string
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from signtree.core.arrays import ByteArray, FloatArray
from signtree.datasets.templates import compute_template_thumbnails, to_template

Color = tuple[int, int, int]
_RED = (200, 20, 30)
_BLUE = (15, 80, 170)
_WHITE = (245, 245, 245)
_BLACK = (20, 20, 20)
_YELLOW = (245, 195, 20)
_GREEN = (10, 130, 80)

_SIDE_PX = 128
_MAX_CORRELATION = 0.88
# A regular polygon with this many vertices is drawn for a circle.
_CIRCLE_VERTICES = 60
# Letters that resemble digits, and H and P, would contradict real signs.
_SYMBOL_LETTERS = [letter for letter in string.ascii_uppercase if letter not in "BDGHIOPQSZ"]


class _SignStyle(NamedTuple):
    vertex_count: int
    rotation_deg: int
    border_color: Color
    fill_color: Color
    symbol_color: Color
    sampling_weight: int


_STYLES = [
    _SignStyle(_CIRCLE_VERTICES, 0, _RED, _WHITE, _BLACK, 5),
    _SignStyle(3, 0, _RED, _WHITE, _BLACK, 5),
    _SignStyle(_CIRCLE_VERTICES, 0, _BLUE, _BLUE, _WHITE, 4),
    _SignStyle(4, 0, _WHITE, _BLUE, _WHITE, 3),
    _SignStyle(_CIRCLE_VERTICES, 0, _RED, _BLUE, _RED, 1),
    _SignStyle(_CIRCLE_VERTICES, 0, _BLACK, _WHITE, _BLACK, 1),
    _SignStyle(4, 0, _BLACK, _WHITE, _BLACK, 1),
    _SignStyle(4, 0, _BLACK, _YELLOW, _BLACK, 1),
    _SignStyle(4, 0, _WHITE, _GREEN, _WHITE, 1),
    _SignStyle(4, 45, _BLACK, _YELLOW, _BLACK, 1),
    _SignStyle(_CIRCLE_VERTICES, 0, _RED, _RED, _WHITE, 1),
]


def generate_templates(count: int, rng: np.random.Generator) -> ByteArray:
    """Return `count` RGBA templates with standard shapes and colors, and random symbols."""
    weights = np.array([style.sampling_weight for style in _STYLES])
    indices = rng.choice(len(_STYLES), size=count, p=weights / weights.sum())
    return np.stack([to_template(_draw_sign(_STYLES[index], rng)) for index in indices])


def drop_similar_templates(candidates: ByteArray, known_templates: ByteArray) -> ByteArray:
    """Return the `candidates` whose symbol does not correlate with that of a known template."""
    if not len(known_templates):
        return candidates
    correlations = _compute_unit_features(candidates) @ _compute_unit_features(known_templates).T
    return np.asarray(candidates[correlations.max(axis=1) < _MAX_CORRELATION])


def _compute_unit_features(templates: ByteArray) -> FloatArray:
    """Return the center crops as zero-mean unit vectors, whose dot products are correlations."""
    centers = compute_template_thumbnails(templates, 20)[:, 4:-4, 4:-4]
    features = centers.reshape(len(templates), -1)
    features -= features.mean(axis=1, keepdims=True)
    return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-6))


def _draw_sign(style: _SignStyle, rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGBA", (_SIDE_PX, _SIDE_PX))
    draw = ImageDraw.Draw(image)
    vertex_count = style.vertex_count
    center = _SIDE_PX / 2
    outer_radius = center - 1
    circle_fill_fraction = 0.76 if style.border_color == _RED else 0.95
    inner_radius = outer_radius * {3: 0.68, 4: 0.93}.get(vertex_count, circle_fill_fraction)
    for radius, color in ((outer_radius, style.border_color), (inner_radius, style.fill_color)):
        draw.regular_polygon((center, center, radius), vertex_count, style.rotation_deg, fill=color)
    apothem = inner_radius * math.cos(math.pi / vertex_count)
    symbol_radius = apothem * (0.85 if vertex_count == 3 else 0.72)
    if vertex_count == 4 and rng.random() < 0.4:
        _draw_arrow(draw, center, symbol_radius * 1.2, style.symbol_color, rng)
    else:
        draw_random_symbol(draw, center, symbol_radius, style.symbol_color, rng)
    if vertex_count != 3 and rng.random() < 0.15:
        x_offset = symbol_radius * rng.choice([-1, 1])
        slash_start = (center - x_offset, center - symbol_radius)
        slash_end = (center + x_offset, center + symbol_radius)
        draw.line([*slash_start, *slash_end], _RED, 10)
    return image


def _draw_arrow(
    draw: ImageDraw.ImageDraw, center: float, radius: float, color: Color, rng: np.random.Generator
) -> None:
    """Draw an arrow or a T. On a square sign it is a hard negative for the round blue arrows."""
    shaft_x = rng.uniform(0.12, 0.25)
    head_x = rng.uniform(0.4, 0.65)
    head_y = rng.uniform(-0.6, -0.2)
    tip_x = head_x if rng.random() < 0.3 else 0
    right_half = [(shaft_x, 1), (shaft_x, head_y), (head_x, head_y), (tip_x, -1)]
    left_half = [(-x, y) for x, y in reversed(right_half)]
    outline = np.array([complex(x, y) for x, y in right_half + left_half])
    rotation = np.exp(0.25j * math.pi * rng.choice([0, 0, 0, 0, 1, 2, 3, 5, 6, 7]))
    outline = outline * radius * rotation
    draw.polygon([(center + point.real, center + point.imag) for point in outline.tolist()], color)


def draw_random_symbol(
    draw: ImageDraw.ImageDraw, center: float, radius: float, color: Color, rng: np.random.Generator
) -> None:
    """Draw random letters, or triangles, rings and lines, within `radius` pixels of the center."""
    if rng.random() < 0.25:
        text = "".join(rng.choice(_SYMBOL_LETTERS, size=rng.integers(1, 4)))
        font = ImageFont.load_default(max(6.0, radius * 2.4 / (len(text) + 0.2) ** 0.8))
        draw.text((center, center), text, color, font, "mm", stroke_width=int(radius / 14))
        return
    for _ in range(rng.integers(3, 7)):
        coordinates = (center + rng.uniform(-radius, radius, 6)).tolist()
        width_px = max(1, int(radius * rng.uniform(0.1, 0.35)))
        shape_index = rng.integers(4)
        if shape_index == 0:
            draw.polygon(coordinates, color)
        elif shape_index == 1:
            ring_center = [center + (value - center) * 0.7 for value in coordinates[:2]]
            draw.circle(ring_center, radius * rng.uniform(0.2, 0.45), outline=color, width=width_px)
        else:
            draw.line(coordinates[: 2 * shape_index], color, width_px, joint="curve")
