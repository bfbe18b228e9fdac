"""The class-agnostic proposal detector (the "finder"), run over a tiled image pyramid."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray, FloatArray, IntArray
from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike
from signtree.geometry.boxes import cxcywh_to_xyxy, get_box_sizes, get_longer_sides, iter_nms_groups
from signtree.inference.devices import CPU, Device
from signtree.inference.session import Session
from signtree.media.frames import Frame
from signtree.models.archive import ModelArchive, read_model

# The network has one output cell per STRIDE x STRIDE pixels. A cell holds a logit, the offset to
# the sign's center in cells, and the logarithms of its width and height over ANCHOR_SIDE_PX.
STRIDE = 8
ANCHOR_SIDE_PX = 32
MAX_LOG_SIZE = 3
CELL_CHANNEL_COUNT = 5
# The sign sizes that it is trained on. Larger signs are detected at coarser pyramid levels.
MIN_SIGN_SIDE_PX = 11
MAX_SIGN_SIDE_PX = 80
MAX_LEVEL_SIDE_PX = MAX_SIGN_SIDE_PX * 1.1
PYRAMID_FACTOR = 4
# It also detects smaller signs, but overestimates their size. From this side up, boxes are exact.
MIN_RELIABLE_SIDE_PX = 15
# The pixel value that the network normalizes to zero, used to pad beyond a frame's edge.
PAD_VALUE = 40
_TILE_SIDE_PX = 2048
# Wider than a cell's receptive field, so that tiling changes no result.
_TILE_MARGIN_PX = 96
INPUT_ALIGNMENT_PX = 16
MIN_BOX_SIDE_PX = 2
NMS_IOU_THRESHOLD = 0.35
NMS_WEIGHT_POWER = 3

# From images (count, height, width, 3) to their output maps (count, 5, height / 8, width / 8).
Network = Callable[[ByteArray], FloatArray]


@dataclass(frozen=True)
class Proposals:
    """Boxes (count, 4) and their objectness scores (count,)."""

    boxes: FloatArray
    scores: FloatArray


class Window(NamedTuple):
    """A region of a frame in its pixels, and the factor by which the finder's input is reduced."""

    left: int
    top: int
    right: int
    bottom: int
    scale: int

    @staticmethod
    def enclose_box(
        box: FloatArray, margin_px: float, scale: int, frame_size: tuple[int, int]
    ) -> Window:
        """Return `box` with a margin, on the cell grid that the whole frame has at `scale`."""
        grid_px = INPUT_ALIGNMENT_PX * scale
        start = np.floor((box[:2] - margin_px) / grid_px) * grid_px
        end = np.ceil((box[2:] + margin_px) / grid_px) * grid_px
        bounds = np.append(start.clip(0), np.minimum(end, frame_size)).astype(int)
        return Window._make([*bounds.tolist(), scale])

    @property
    def area_px(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)

    def to_frame_boxes(self, boxes: FloatArray) -> FloatArray:
        return np.asarray(boxes * self.scale + [self.left, self.top] * 2)


class ProposalDetector:
    """Proposes the boxes whose objectness score is at least `threshold`.

    `refinement_side_px` is the input size of the second pass, or 0 for a model without one.
    """

    def __init__(self, network: Network, threshold: float, refinement_side_px: int = 0) -> None:
        self.network = network
        self.threshold = threshold
        self.refinement_side_px = refinement_side_px

    @staticmethod
    def from_archive(archive: ModelArchive, threads: int, device: Device = CPU) -> ProposalDetector:
        graph = archive.members[archive.get_graph(device.precision).member]
        session = Session(graph, archive.path, threads, device)

        def run_network(frames: ByteArray) -> FloatArray:
            maps = session(frames)[0]
            count, height, width, _ = frames.shape
            expected_shape = (count, CELL_CHANNEL_COUNT, height // STRIDE, width // STRIDE)
            if maps.shape != expected_shape:
                problem = f"has a finder graph with output shape {maps.shape}, not {expected_shape}"
                raise SigntreeError(archive.path, problem, "Train it again")
            return maps

        calibration = archive.manifest.calibration
        return ProposalDetector(run_network, calibration.threshold, calibration.refinement_side_px)

    def __call__(self, frame: Frame, min_score: float = 0) -> Proposals:
        """Return the proposals that also reach `min_score`, in descending order of score."""
        return _merge_candidates(list(self._iter_pyramid_candidates(frame)), frame.size, min_score)

    def search_regions(
        self, frame: Frame, regions: Sequence[Window], min_score: float
    ) -> Proposals:
        """Return the proposals of each region's pyramid, which starts at the region's scale."""
        candidates = [
            Proposals(region.to_frame_boxes(level.boxes), level.scores)
            for region in regions
            for level in self._iter_pyramid_candidates(Frame(frame.reduce_region(*region)))
        ]
        return _merge_candidates(candidates, frame.size, min_score)

    def detect_in_windows(
        self, frame: Frame, windows: Sequence[Window], min_score: float
    ) -> Proposals:
        """Return the proposals at each window's scale, except those that its border cuts."""
        candidates = []
        for window in windows:
            pixels = frame.reduce_region(*window)
            cells = self._detect_pixels(pixels)[0]
            boxes = window.to_frame_boxes(cells.boxes).clip(0, np.tile(frame.size, 2))
            bounds = np.array(window[:4])
            is_frame_edge = bounds == (0, 0, *frame.size)
            clearances_px = (boxes - bounds) * (1, 1, -1, -1)
            keep_mask = (is_frame_edge | (clearances_px > STRIDE * window.scale / 2)).all(axis=1)
            keep_mask &= _compute_size_mask(cells.boxes, window.scale, MAX_LEVEL_SIDE_PX)
            candidates.append(Proposals(boxes[keep_mask], cells.scores[keep_mask]))
        return _merge_candidates(candidates, frame.size, min_score)

    def _iter_pyramid_candidates(self, frame: Frame) -> Iterator[Proposals]:
        """Yield each level's boxes within its size range, in the coordinates of `frame`."""
        level = frame
        scale = 1
        while True:
            is_last_level = max(level.size) <= MIN_RELIABLE_SIDE_PX * PYRAMID_FACTOR
            max_side_px = np.inf if is_last_level else MAX_LEVEL_SIDE_PX
            for top in range(0, level.size[1], _TILE_SIDE_PX):
                for left in range(0, level.size[0], _TILE_SIDE_PX):
                    candidates = self._detect_tile(level, np.array([left, top]))
                    in_range = _compute_size_mask(candidates.boxes, scale, max_side_px)
                    yield Proposals(candidates.boxes[in_range] * scale, candidates.scores[in_range])
            if is_last_level:
                return
            level = Frame(level.to_image().reduce(PYRAMID_FACTOR))
            scale *= PYRAMID_FACTOR

    def _detect_tile(self, level: Frame, tile_origin: IntArray) -> Proposals:
        """Return the boxes of the tile's cells above the threshold, in `level` coordinates."""
        region_start = (tile_origin - _TILE_MARGIN_PX).clip(0)
        region_end = np.minimum(tile_origin + _TILE_SIDE_PX + _TILE_MARGIN_PX, level.size)
        pixels = level.get_region(*region_start.tolist(), *region_end.tolist())
        cells, cell_corners = self._detect_pixels(pixels)
        # Cells in the margin belong to the neighboring tiles.
        offsets = cell_corners + region_start - tile_origin
        in_tile = ((offsets >= 0) & (offsets < _TILE_SIDE_PX)).all(axis=1)
        return Proposals(cells.boxes[in_tile] + np.tile(region_start, 2), cells.scores[in_tile])

    def _detect_pixels(self, pixels: ByteArray) -> tuple[Proposals, IntArray]:
        """Return the box and the top left corner of each cell above the threshold."""
        maps = self.network(_pad_to_alignment(pixels)[None])[0]
        min_logit = np.log(self.threshold / (1 - self.threshold))
        rows, columns = np.nonzero(maps[0] >= min_logit)
        boxes = decode_boxes(maps[:, rows, columns].T, rows, columns)
        scores = 1 / (1 + np.exp(-maps[0, rows, columns]))
        return Proposals(boxes, scores), np.stack([columns, rows], axis=1) * STRIDE


class LazyProposalDetector:
    """Reads a finder model and creates its sessions on first use, so `classify` pays for neither.

    Args:
        source: A model file trained with `--task detect`, or a bundled name.
        threads: The maximum number of intra-op threads.
        device: Where the network runs.
    """

    def __init__(self, source: PathLike, threads: int, device: Device = CPU) -> None:
        self._source = source
        self._threads = threads
        self._device = device
        self._archive: ModelArchive | None = None
        self._detectors_by_threads: dict[int, ProposalDetector] = {}

    def load_archive(self) -> ModelArchive:
        if self._archive is None:
            self._archive = read_model(self._source, "detect")
        return self._archive

    def __call__(self, frame: Frame, min_score: float, single_thread: bool) -> Proposals:
        return self.load_detector(single_thread)(frame, min_score)

    def load_detector(self, single_thread: bool) -> ProposalDetector:
        threads = 1 if single_thread and self._device.is_default else self._threads
        if threads not in self._detectors_by_threads:
            detector = ProposalDetector.from_archive(self.load_archive(), threads, self._device)
            self._detectors_by_threads[threads] = detector
        return self._detectors_by_threads[threads]


def decode_boxes(cells: FloatArray, rows: IntArray, columns: IntArray) -> FloatArray:
    """Return the box that each of `cells`, shape (..., 5), encodes at its row and column."""
    centers = (np.stack([columns, rows], axis=1) + 0.5 + cells[..., 1:3]) * STRIDE
    return cxcywh_to_xyxy(
        centers, ANCHOR_SIDE_PX * np.exp(cells[..., 3:].clip(-MAX_LOG_SIZE, MAX_LOG_SIZE))
    )


def _compute_size_mask(boxes: FloatArray, scale: int, max_side_px: float) -> BoolArray:
    """Return which `boxes`, in the pixels of a level reduced by `scale`, belong to that level."""
    sides_px = get_longer_sides(boxes)
    min_side_px = MIN_RELIABLE_SIDE_PX if scale > 1 else 0
    return (sides_px >= min_side_px) & (sides_px <= max_side_px)


def _pad_to_alignment(pixels: ByteArray) -> ByteArray:
    bottom_padding = -pixels.shape[0] % INPUT_ALIGNMENT_PX
    right_padding = -pixels.shape[1] % INPUT_ALIGNMENT_PX
    if not bottom_padding and not right_padding:
        return np.ascontiguousarray(pixels)
    padding = [(0, bottom_padding), (0, right_padding), (0, 0)]
    return np.pad(pixels, padding, constant_values=PAD_VALUE)


def _merge_candidates(
    candidates: Sequence[Proposals], frame_size: tuple[int, int], min_score: float
) -> Proposals:
    boxes = np.concatenate([candidate.boxes for candidate in candidates])
    scores = np.concatenate([candidate.scores for candidate in candidates])
    boxes = boxes.clip(0, np.tile(frame_size, 2))
    keep_mask = get_box_sizes(boxes).min(axis=1) >= MIN_BOX_SIDE_PX
    return _merge_overlapping_boxes(boxes[keep_mask], scores[keep_mask], min_score)


def _merge_overlapping_boxes(boxes: FloatArray, scores: FloatArray, min_score: float) -> Proposals:
    """Apply weighted NMS: the mean of a sign's boxes varies less than any single cell's box."""
    weights = scores**NMS_WEIGHT_POWER
    top_indices = []
    merged_boxes = []
    for group in iter_nms_groups(boxes, scores, NMS_IOU_THRESHOLD):
        if scores[group[0]] < min_score:
            break
        top_indices.append(group[0])
        group_weights = weights[group].astype(float)
        merged_boxes.append(group_weights @ boxes[group] / group_weights.sum())
    return Proposals(np.array(merged_boxes).reshape(-1, 4), scores[top_indices])
