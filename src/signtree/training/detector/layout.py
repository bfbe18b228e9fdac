"""Where sprites are pasted: random posts, each with a sign and perhaps more signs or plates below.

The arrays are small, so they are computed with NumPy. Their leading axes are the patch, the post
and the level on the post, from the top.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray
from signtree.geometry.boxes import cxcywh_to_xyxy, get_box_centers, get_box_sizes
from signtree.inference.proposals import MAX_SIGN_SIDE_PX, MIN_SIGN_SIDE_PX
from signtree.training.detector.sprite_bank import SpriteBank
from signtree.training.recipes.schema import Recipe

# The probability that a level is occupied if the one above it is.
_LEVEL_PROBABILITIES = (1, 0.35, 0.35)
_PLATE_PROBABILITY = 0.65
_PHOTO_PROBABILITY = 0.4
_MINED_PROBABILITY = 0.65
# Signs for the next pyramid level, whose digits and symbols must not be proposed at this one.
_OVERSIZE_PROBABILITY = 0.08
_OVERSIZE_RANGE_PX = (MAX_SIGN_SIDE_PX, 160)
_OBLIQUE_PROBABILITY = 0.33
# A narrower sign cannot be told from a piece of a pole.
_MIN_FORESHORTENED_SIDE_PX = 8
_TILT_PROBABILITY = 0.1
_POLE_PROBABILITY = 0.6
_BOARD_PROBABILITY = 0.03
_LED_PROBABILITY = 0.025


@dataclass(frozen=True)
class Layout:
    """The posts of a batch. A pole or board that is absent has an empty box.

    Attributes:
        is_pasted: Which levels are occupied.
        sprite_indices: Each level's index in the sprite bank.
        centers: Each sprite's center, in pixels.
        sizes: Each sprite's width and height in pixels, before its post's transform.
        boxes: Each sign's box.
        transforms: Each post's 2x2 matrix of rotation and shear.
        is_distractor: Which posts carry negatives.
        is_photo: Which posts have a photo at the top level.
        is_led: Which posts are variable message signs.
        pole_boxes: Each post's pole.
        board_boxes: Each post's backing board, or the housing of its LED matrix.
    """

    is_pasted: BoolArray
    sprite_indices: IntArray
    centers: FloatArray
    sizes: FloatArray
    boxes: FloatArray
    transforms: FloatArray
    is_distractor: BoolArray
    is_photo: BoolArray
    is_led: BoolArray
    pole_boxes: FloatArray
    board_boxes: FloatArray


def sample_layout(
    occupied_boxes: FloatArray, bank: SpriteBank, recipe: Recipe, rng: np.random.Generator
) -> Layout:
    """Return posts that intersect neither each other nor `occupied_boxes` (patch, box, 4)."""
    size_px = recipe.network.size
    shape = (len(occupied_boxes), max(1, math.ceil(1.25 * recipe.patching.pasted)))
    sides_px = _sample_sides(shape, size_px, rng)
    is_distractor = rng.random(shape) < recipe.patching.decoys
    is_photo = rng.random(shape) < _PHOTO_PROBABILITY * bool(len(bank.photos))
    is_photo &= ~is_distractor & (sides_px <= MAX_SIGN_SIDE_PX)
    is_led = (rng.random(shape) < _LED_PROBABILITY) & ~is_photo & ~is_distractor
    level_count = len(_LEVEL_PROBABILITIES)
    is_pasted = (rng.random((*shape, level_count)) < _LEVEL_PROBABILITIES).cumprod(axis=2) > 0
    is_plate = (rng.random(is_pasted.shape) < _PLATE_PROBABILITY) & (np.arange(level_count) > 0)
    sprite_indices = _sample_sprite_indices(bank, is_plate, is_photo, is_distractor, rng)

    sign_extents = bank.sign_extents[sprite_indices]
    sizes = _sample_sizes(bank.sprites.aspect_ratios[sprite_indices], sign_extents, is_plate, rng)
    sizes *= (sides_px[..., None] * _sample_foreshortening(sides_px, rng))[:, :, None]
    transforms = _sample_transforms(shape, recipe, rng)
    pitches = sizes[..., 1] + sides_px[..., None] * rng.uniform(0, 0.1, (*shape, 1))
    drops = pitches.cumsum(axis=2) - pitches / 2 - pitches[..., :1] / 2
    top_centers = rng.uniform(0.03, 0.97, (*shape, 1, 2)) * size_px
    centers = top_centers + drops[..., None] * transforms[:, :, None, :, 1]
    boxes = np.tile(centers, 2)
    boxes[is_pasted] += _compute_outline_boxes(
        bank.sprites.outlines[sprite_indices[is_pasted]],
        (transforms[:, :, None] * sizes[..., None, :])[is_pasted],
    )

    sprite_boxes = cxcywh_to_xyxy(get_box_centers(boxes), get_box_sizes(boxes) / sign_extents)
    has_board = is_led | ((rng.random(shape) < _BOARD_PROBABILITY) & ~is_photo)
    margins = sides_px[..., None] * rng.uniform(0.04, 0.35, (*shape, 4)) * [-1, -1, 1, 1]
    post_boxes = _compute_union(sprite_boxes, is_pasted) + margins * has_board[..., None]
    is_active = rng.random(shape) < recipe.patching.pasted / shape[1]
    is_active &= ~_intersects_any(post_boxes, occupied_boxes)
    for index in range(1, shape[1]):
        earlier_boxes = post_boxes[:, :index] * is_active[:, :index, None]
        is_active[:, index] &= ~_intersects_any(post_boxes[:, index, None], earlier_boxes)[:, 0]

    pole_boxes = _sample_poles(top_centers[:, :, 0], sides_px, rng)
    has_pole = is_active & (rng.random(shape) < _POLE_PROBABILITY)
    has_pole &= ~_intersects_any(pole_boxes, occupied_boxes)
    return Layout(
        is_pasted=is_pasted & is_active[..., None],
        sprite_indices=sprite_indices,
        centers=centers,
        sizes=sizes,
        boxes=boxes,
        transforms=transforms,
        is_distractor=is_distractor,
        is_photo=is_photo,
        is_led=is_led,
        pole_boxes=pole_boxes * has_pole[..., None],
        board_boxes=post_boxes * (has_board & is_active)[..., None],
    )


def _sample_sides(shape: tuple[int, int], size_px: int, rng: np.random.Generator) -> FloatArray:
    """Return each top sign's longer side, in descending order so that large signs find room."""
    min_side_px = MIN_SIGN_SIDE_PX + 1
    max_side_px = min(MAX_SIGN_SIDE_PX, size_px * 2 // 3)
    sides_px = min_side_px * (max_side_px / min_side_px) ** rng.random(shape) ** 1.3
    is_oversize = rng.random(shape[0]) < _OVERSIZE_PROBABILITY
    sides_px[is_oversize, 0] = rng.uniform(*_OVERSIZE_RANGE_PX, is_oversize.sum())
    return np.asarray(-np.sort(-sides_px, axis=1))


def _sample_sprite_indices(
    bank: SpriteBank,
    is_plate: BoolArray,
    is_photo: BoolArray,
    is_distractor: BoolArray,
    rng: np.random.Generator,
) -> IntArray:
    shape = is_plate.shape
    indices = np.where(is_plate, rng.choice(bank.plates, shape), rng.choice(bank.templates, shape))
    indices[is_photo, 0] = rng.choice(bank.photos, is_photo.sum())
    is_mined = rng.random(shape) < _MINED_PROBABILITY
    negatives = np.where(
        is_mined, rng.choice(bank.mined, shape), rng.choice(bank.distractors, shape)
    )
    return np.where(is_distractor[..., None], negatives, indices)


def _sample_sizes(
    aspect_ratios: FloatArray,
    sign_extents: FloatArray,
    is_plate: BoolArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return the sprites' sizes, in units of the top sign's longer side."""
    sizes = np.stack([aspect_ratios, np.ones_like(aspect_ratios)], axis=-1)
    sizes /= (sizes * sign_extents).max(axis=-1, keepdims=True)
    sizes *= np.where(is_plate, rng.uniform(0.65, 1.1, is_plate.shape), 1)[..., None]
    return sizes


def _sample_foreshortening(sides_px: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return each post's factors for its width and its height, of which one is 1."""
    shape = sides_px.shape
    # Oblique views narrow a sign, and anamorphic frames narrow or widen it.
    is_oblique = rng.random(shape) < _OBLIQUE_PROBABILITY
    oblique_stretch = np.exp(rng.triangular(-1.5, -0.3, 0.7, shape))
    stretch = np.where(is_oblique, oblique_stretch, rng.uniform(0.86, 1.08, shape))
    factors = np.stack([stretch, 1 / stretch], axis=-1)
    return np.asarray(factors.clip(_MIN_FORESHORTENED_SIDE_PX / sides_px[..., None], 1))


def _sample_transforms(
    shape: tuple[int, int], recipe: Recipe, rng: np.random.Generator
) -> FloatArray:
    """Return rotations combined with the vertical shear of a sign seen from below and aside."""
    scales = np.where(rng.random((2, *shape)) < _TILT_PROBABILITY, 2.5, 1)
    deviations = rng.triangular(-1, 0, 1, (2, *shape)) * scales
    angles_rad = deviations[0] * math.radians(recipe.synthesis.rotation)
    shears = deviations[1] * recipe.synthesis.shear
    cos = np.cos(angles_rad)
    sin = np.sin(angles_rad)
    entries = [cos - sin * shears, -sin, sin + cos * shears, cos]
    return np.stack(entries, axis=-1).reshape(*shape, 2, 2)


def _compute_outline_boxes(outlines: FloatArray, matrices: FloatArray) -> FloatArray:
    """Return the box of each of `outlines` (count, point, 2) after its linear transform."""
    # NumPy reduces a leading axis much faster than a short trailing one.
    points = np.ascontiguousarray((outlines @ matrices.swapaxes(1, 2)).swapaxes(0, 1))
    return np.hstack([points.min(axis=0), points.max(axis=0)])


def _sample_poles(tops: FloatArray, sides_px: FloatArray, rng: np.random.Generator) -> FloatArray:
    widths = sides_px * rng.uniform(0.06, 0.16, sides_px.shape)
    heights = sides_px * rng.uniform(2, 5, sides_px.shape)
    sizes = np.stack([widths, heights], axis=-1)
    return cxcywh_to_xyxy(tops + sizes * [0, 0.5], sizes)


def _compute_union(boxes: FloatArray, is_pasted: BoolArray) -> FloatArray:
    """Return the box around each post's occupied levels."""
    boxes = np.where(is_pasted[..., None], boxes, boxes[:, :, :1])
    return np.concatenate([boxes[..., :2].min(axis=2), boxes[..., 2:].max(axis=2)], axis=-1)


def _intersects_any(boxes: FloatArray, other_boxes: FloatArray) -> BoolArray:
    """Return which of each patch's `boxes` intersect one of its `other_boxes`."""
    x1, y1, x2, y2 = np.moveaxis(boxes[:, :, None], -1, 0)
    other_x1, other_y1, other_x2, other_y2 = np.moveaxis(other_boxes[:, None], -1, 0)
    overlaps_in_x = np.minimum(x2, other_x2) > np.maximum(x1, other_x1)
    overlaps_in_y = np.minimum(y2, other_y2) > np.maximum(y1, other_y1)
    return np.asarray((overlaps_in_x & overlaps_in_y).any(axis=2))
