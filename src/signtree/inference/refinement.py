"""The finder's second pass, which examines each proposal at the scale where it is most accurate.

On a pyramid level, a sign can have as few as 11 px. The box of a small sign is imprecise, and can
cover only its most salient part, such as the disc on a zone board.
"""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.core.parallel import iter_chunks
from signtree.geometry.boxes import box_iou_batch, get_box_centers, get_box_sizes, get_longer_sides
from signtree.inference.proposals import (
    CELL_CHANNEL_COUNT,
    NMS_IOU_THRESHOLD,
    NMS_WEIGHT_POWER,
    ProposalDetector,
    Proposals,
    decode_boxes,
)
from signtree.inference.session import CHUNK_SIZE
from signtree.media.frames import Frame
from signtree.media.preprocessing import resize_square

# A window's side relative to its proposal's longer side.
WINDOW_SCALE = 2
MAX_UPSCALE_FACTOR = 3


def refine_proposals(finder: ProposalDetector, frame: Frame, proposals: Proposals) -> Proposals:
    """Return one or more proposals with the second pass's boxes and both passes' mean scores.

    A box is kept if no cell that overlaps it reaches the finder's threshold.
    """
    if not finder.refinement_side_px:
        return proposals
    boxes = proposals.boxes
    windows = compute_windows(boxes, frame.size, finder.refinement_side_px)
    cell_boxes, scores = detect_cells(finder, frame, windows)
    scores *= box_iou_batch(boxes, cell_boxes) > NMS_IOU_THRESHOLD
    weights = (scores >= finder.threshold) * scores.astype(float) ** NMS_WEIGHT_POWER
    totals = weights.sum(axis=1, keepdims=True)
    sums = (weights[:, None] @ cell_boxes)[:, 0]
    means = np.divide(sums, totals, boxes.copy(), where=totals > 0)
    return Proposals(means, (proposals.scores + scores.max(axis=1)) / 2)


def compute_windows(boxes: FloatArray, frame_size: tuple[int, int], side_px: int) -> IntArray:
    """Return a square around each box, shifted into the frame, and clipped only if it is larger."""
    sides = np.maximum(WINDOW_SCALE * get_longer_sides(boxes), side_px / MAX_UPSCALE_FACTOR)
    sizes = np.minimum(sides.round()[:, None], frame_size)
    starts = (get_box_centers(boxes) - sizes / 2).round().clip(0, frame_size - sizes)
    return np.hstack([starts, starts + sizes]).astype(int)


def detect_cells(
    finder: ProposalDetector, frame: Frame, windows: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Run the finder on one or more windows, each resized to `finder.refinement_side_px`.

    Returns:
        The boxes in the frame, shape (window_count, cell_count, 4), and their scores.
    """
    side_px = finder.refinement_side_px
    inputs = (resize_square(frame.crop_image(*window), side_px) for window in windows.tolist())
    maps = np.concatenate([finder.network(np.array(c)) for c in iter_chunks(inputs, CHUNK_SIZE)])
    cells = maps.reshape(len(windows), CELL_CHANNEL_COUNT, -1).swapaxes(1, 2)
    rows, columns = np.divmod(np.arange(cells.shape[1]), maps.shape[-1])
    scales = np.tile(get_box_sizes(windows / side_px), 2)[:, None]
    boxes = decode_boxes(cells, rows, columns) * scales + np.tile(windows[:, None, :2], 2)
    return boxes.clip(0, np.tile(frame.size, 2)), 1 / (1 + np.exp(-cells[..., 0]))
