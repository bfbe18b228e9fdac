"""Encoding a batch's boxes as the detector's dense training targets."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from signtree.inference.proposals import (
    ANCHOR_SIDE_PX,
    MAX_SIGN_SIDE_PX,
    MIN_SIGN_SIDE_PX,
    STRIDE,
)

_MIN_VISIBLE_FRACTION = 0.55
# Somewhat oversize signs are positives, so that their boxes exceed the level's size limit.
# Otherwise the level proposes a part of them, such as the disc on a zone board.
_MAX_POSITIVE_SIDE_PX = 1.4 * MAX_SIGN_SIDE_PX
# A sign above this side is a negative: it belongs to the next pyramid level.
_MIN_NEGATIVE_SIDE_PX = 1.7 * MAX_SIGN_SIDE_PX
# The heatmap value above which a cell belongs to a box.
_MIN_BOX_HEAT = 0.05


class BoxKind(IntEnum):
    """How the loss treats a box."""

    ABSENT = 0
    # Neither a positive nor a negative.
    IGNORED = 1
    # A positive without a regression target.
    APPROXIMATE = 2
    EXACT = 3
    # Like `IGNORED`, for all of its area: it may hold several signs.
    IGNORED_REGION = 4


@dataclass(frozen=True)
class CellTargets:
    """The targets of each output cell. The shapes are (patch, row, column), unless stated.

    Attributes:
        heatmap: A Gaussian around each positive's center.
        weights: 0 in the cells that the objectness loss ignores, else 1.
        boxes: The offset to the nearest center in cells, and that box's log size, in axis 1.
        box_weights: The weights of the regression loss.
    """

    heatmap: Tensor
    weights: Tensor
    boxes: Tensor
    box_weights: Tensor

    def flip_horizontally(self) -> CellTargets:
        boxes = self.boxes.flip(-1)
        boxes[:, 0] *= -1
        return CellTargets(
            self.heatmap.flip(-1), self.weights.flip(-1), boxes, self.box_weights.flip(-1)
        )


def build_cell_targets(boxes: Tensor, kinds: Tensor, size_px: int) -> CellTargets:
    """Return the targets of square patches with `boxes` (patch, box, 4) of `kinds` (patch, box)."""
    sizes = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)
    centers = (boxes[..., :2] + boxes[..., 2:]) / (2 * STRIDE)
    cell_centers = torch.arange(size_px // STRIDE, device=boxes.device) + 0.5
    sigmas = (0.17 * sizes.clamp(max=MAX_SIGN_SIDE_PX)).clamp(min=4.5) / STRIDE
    distances = (centers[..., None] - cell_centers) / sigmas[..., None]
    profiles = (-0.5 * distances.square().clamp(max=40)).exp()
    heatmaps = 1.6 * profiles[:, :, 1, :, None] * profiles[:, :, :1]

    # Truncated signs, and those just outside the size range, are neither positives nor negatives.
    visible_boxes = boxes.clamp(0, size_px)
    visible_fractions = ((visible_boxes[..., 2:] - visible_boxes[..., :2]) / sizes).prod(dim=2)
    longer_sides = sizes.amax(dim=2)
    is_in_range = (longer_sides >= MIN_SIGN_SIDE_PX) & (longer_sides <= _MAX_POSITIVE_SIDE_PX)
    is_sign = (kinds == BoxKind.APPROXIMATE) | (kinds == BoxKind.EXACT)
    is_positive = is_sign & is_in_range & (visible_fractions > _MIN_VISIBLE_FRACTION)
    is_ignored = is_sign & ~is_positive & (longer_sides < _MIN_NEGATIVE_SIDE_PX)
    is_region = kinds == BoxKind.IGNORED_REGION
    is_ignored |= (kinds == BoxKind.IGNORED) | is_region
    heatmap, nearest = (heatmaps * is_positive[..., None, None]).max(dim=1)
    heatmap = heatmap.clamp(max=1)
    ignored_heatmap = (heatmaps * is_ignored[..., None, None]).amax(dim=1)
    weights = (ignored_heatmap <= _MIN_BOX_HEAT) | (heatmap > ignored_heatmap / 4)
    is_inside = (centers[..., None] - cell_centers).abs() <= sizes[..., None] / (2 * STRIDE)
    is_inside &= is_region[..., None, None]
    is_in_region = (is_inside[:, :, 1, :, None] & is_inside[:, :, :1]).any(dim=1)
    weights &= ~is_in_region | (heatmap > _MIN_BOX_HEAT)

    is_exact = (kinds == BoxKind.EXACT)[..., None]
    attributes = torch.cat([centers, (sizes / ANCHOR_SIDE_PX).log(), is_exact], dim=2)
    patch_indices = torch.arange(len(boxes), device=boxes.device)[:, None, None]
    cells = attributes[patch_indices, nearest].permute(0, 3, 1, 2)
    cells[:, 0] -= cell_centers
    cells[:, 1] -= cell_centers[:, None]
    box_weights = heatmap * (heatmap > 0.2) * cells[:, 4]
    return CellTargets(heatmap, weights.float(), cells[:, :4], box_weights)
