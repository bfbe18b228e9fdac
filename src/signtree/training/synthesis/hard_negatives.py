"""Hard negatives: templates with an altered symbol.

Without them, a network that knows only the 80 limit accepts any red-bordered number.
"""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageFilter

from signtree.core.arrays import BoolArray, ByteArray, FloatArray, IntArray
from signtree.datasets.templates import compute_template_thumbnails

# The replacement region comes from one of this many most similar templates.
_DONOR_COUNT = 6
# A hard negative's minimum distance from every template, as a fraction of the distance to the
# nearest other class. A smaller difference may be just another manufacturer's style.
_MIN_RELATIVE_DISTANCE = 0.8
_CLASS_DISTANCE_RANGE = (0.085, 0.22)


def generate_hard_negatives(
    templates: ByteArray, labels: IntArray, count: int, rng: np.random.Generator
) -> ByteArray:
    """Return up to `count` templates with part of the symbol flipped, shifted or replaced."""
    if not len(templates):
        return templates
    features = _compute_features(templates)
    interior_masks = [_compute_interior_mask(template) for template in templates]
    weights = 1 / np.bincount(labels)[labels]
    sources = rng.choice(len(templates), size=3 * count, p=weights / weights.sum())
    distances = _compute_rms_distances(features[sources], features)
    is_same_class = labels[sources, None] == labels
    other_class_distances = np.where(is_same_class, np.inf, distances).min(axis=1)
    same_class_distances = np.where(is_same_class, distances, 0).max(axis=1)
    # Where a class's own templates differ, as town signs do, a negative must differ more.
    min_distances = np.maximum(
        _MIN_RELATIVE_DISTANCE * other_class_distances.clip(*_CLASS_DISTANCE_RANGE),
        same_class_distances * 0.7,
    )
    is_class_variant = is_same_class & (distances > 1e-2)
    donor_choices = np.where(is_class_variant, np.inf, distances).argsort(axis=1)[:, :_DONOR_COUNT]

    spliced = []
    for source, choices in zip(sources, donor_choices, strict=True):
        donor = rng.choice(choices)
        spliced.append(
            _splice_templates(
                templates[source],
                interior_masks[source],
                templates[donor],
                interior_masks[donor],
                rng,
            )
        )
    candidates = np.stack(spliced)
    nearest_distances = _compute_rms_distances(_compute_features(candidates), features).min(axis=1)
    return np.asarray(candidates[nearest_distances > min_distances][:count])


def _compute_interior_mask(template: ByteArray) -> BoolArray:
    """Return the mask of the sign without its border."""
    border_px = len(template) * 15 // 100
    blurred_alpha = Image.fromarray(template[..., 3]).filter(ImageFilter.BoxBlur(border_px * 0.8))
    return np.asarray(blurred_alpha) > 250


def _splice_templates(
    template: ByteArray,
    interior_mask: BoolArray,
    donor: ByteArray,
    donor_interior_mask: BoolArray,
    rng: np.random.Generator,
) -> ByteArray:
    """Replace part of `template`'s interior with a flipped or shifted part of `donor`'s."""
    side_px = len(template)
    coordinates = np.indices((side_px, side_px)).transpose(1, 2, 0)
    center = coordinates[interior_mask].mean(axis=0) if interior_mask.any() else np.zeros(2)
    offsets = coordinates - center
    flips = rng.choice([1, -1], size=2, p=[0.6, 0.4])
    is_shifted = rng.random() < 0.3
    shift = is_shifted * rng.uniform(-0.25, 0.25, 2) * side_px * [0.3, 1]
    is_transposed = rng.random() < 0.1
    donor_coordinates = (offsets[..., ::-1] if is_transposed else offsets) * flips + shift + center
    rows, columns = donor_coordinates.round().astype(int).clip(0, side_px - 1).transpose(2, 0, 1)
    # The region is a half-plane, a quadrant or, if both directions are 0, everything.
    corner = rng.uniform(-0.08, 0.08, 2) * side_px
    directions = rng.choice([-1, 0, 1], size=2)
    region_mask = ((offsets - corner) * directions >= 0).all(axis=2)
    replaced_mask = region_mask & interior_mask & donor_interior_mask[rows, columns]
    return np.where(replaced_mask[..., None], donor[rows, columns], template)


def _compute_features(templates: ByteArray) -> FloatArray:
    return compute_template_thumbnails(templates, 20).reshape(len(templates), -1)


def _compute_rms_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the pairwise root mean square differences, shape (len(first), len(second))."""
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.asarray(np.sqrt(squares.clip(min=0) / first.shape[1]))
