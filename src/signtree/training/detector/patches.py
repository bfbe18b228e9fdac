"""The detector's batches: random crops of tiles, with signs and distractors pasted in.

The pixels stay on the training device. Only the geometry is computed on the CPU.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from signtree.core.arrays import BoolArray, FloatArray, IntArray
from signtree.inference.proposals import PAD_VALUE
from signtree.training.augment.conversion import to_float_images
from signtree.training.augment.geometric import build_pixel_grid, sample_grid
from signtree.training.augment.photometric import apply_photometric
from signtree.training.augment.random import TensorRandom, to_device_tensor
from signtree.training.detector.conditions import (
    apply_exposure,
    apply_monochrome,
    apply_weather_and_focus,
)
from signtree.training.detector.data import DetectorTrainingData
from signtree.training.detector.layout import Layout, sample_layout
from signtree.training.detector.loss import PatchBatch
from signtree.training.detector.mining import HardNegativeMiner
from signtree.training.detector.pasting import paste_layout
from signtree.training.detector.targets import BoxKind, build_cell_targets
from signtree.training.engine.sampler import HardExampleSampler, collect_sampler_state
from signtree.training.recipes.schema import Recipe

# The probability that a patch without signs shows the padding beyond a frame's edge.
_PADDING_PROBABILITY = 0.06


class PatchBatchGenerator:
    """Builds each step's batch, oversampling the tiles with recent false positives.

    Attributes:
        state: The miner's and the samplers' tensors, which a checkpoint restores in place.
    """

    def __init__(
        self, data: DetectorTrainingData, recipe: Recipe, seed: int, device: torch.device
    ) -> None:
        self._tiles = data.tiles
        self._bank = data.sprite_bank
        self._recipe = recipe
        self._seed = seed
        self._device = device
        self._tile_pixels = torch.from_numpy(data.tiles.pixels).to(device)
        self._sprite_pixels = torch.from_numpy(self._bank.sprites.pixels).to(device)
        miner = HardNegativeMiner(self._sprite_pixels[self._bank.mined[0] :])
        self._miner = miner if recipe.mix.focus > 1 else None
        pool_sizes = (data.sign_tile_count, len(data.tiles.pixels) - data.sign_tile_count)
        self._pool_starts = (0, data.sign_tile_count)
        self._samplers = [
            HardExampleSampler(np.ones(size), recipe.mix.focus) for size in pool_sizes
        ]
        sign_fraction = recipe.patching.around_signs if data.sign_tile_count else 0
        sign_patch_count = round(recipe.batch_size * sign_fraction)
        self._counts = (sign_patch_count, recipe.batch_size - sign_patch_count)
        self.state = miner.state | collect_sampler_state(self._samplers)

    def __call__(self, step: int, used_fraction: float = 0) -> PatchBatch:
        rng = np.random.default_rng([self._seed, step])
        random = TensorRandom(rng, self._device)
        recipe = self._recipe
        origins = [
            (sampler, sampler.sample_indices(count, rng))
            for sampler, count in zip(self._samplers, self._counts, strict=True)
        ]
        tile_indices = np.concatenate(
            [
                start + indices
                for start, (_, indices) in zip(self._pool_starts, origins, strict=True)
            ]
        )
        images, boxes, kinds = self._crop_tiles(tile_indices, rng)
        layout = sample_layout(boxes, self._bank, recipe, rng)
        images = _add_padding(apply_exposure(images, random), kinds.sum(axis=1) == 0, random)
        images, sprite_alpha = paste_layout(
            images, layout, self._sprite_pixels, recipe.synthesis, random
        )
        apply_weather_and_focus(images, random)
        images = apply_photometric(images, recipe.augmentation, random)
        apply_monochrome(images, random)

        boxes = np.hstack([boxes, layout.boxes.reshape(len(boxes), -1, 4)]).astype(np.float32)
        kinds = np.hstack([kinds, _get_box_kinds(layout).reshape(len(kinds), -1)])
        targets = build_cell_targets(
            to_device_tensor(boxes, self._device),
            to_device_tensor(kinds, self._device),
            recipe.network.size,
        )
        background_weight = recipe.patching.background_weight
        return PatchBatch(images, targets, sprite_alpha, origins, self._miner, background_weight)

    def _crop_tiles(
        self, indices: IntArray, rng: np.random.Generator
    ) -> tuple[Tensor, FloatArray, IntArray]:
        """Return a random resized crop of each tile, with its boxes and their kinds.

        Half are flipped horizontally, which is valid because the detector is class-agnostic.
        """
        count = len(indices)
        size_px = self._recipe.network.size
        tile_side_px = self._tile_pixels.shape[1]
        log_scales = rng.uniform(-0.25, 0.35, (count, 1, 1)) + rng.uniform(-0.1, 0.1, (count, 1, 2))
        # The half sizes and the centers of the crops, where the tile spans [-1, 1].
        half_sizes = (size_px / tile_side_px * np.exp(log_scales)).clip(max=1)
        centers = rng.uniform(-1, 1, (count, 1, 2)) * (1 - half_sizes)
        half_sizes[:, 0, 0] *= rng.choice([-1, 1], count)
        windows = to_device_tensor(np.stack([half_sizes, centers]).astype(np.float32), self._device)
        grids = build_pixel_grid(size_px, self._device)[:, :2] * windows[0] + windows[1]
        tiles = to_float_images(self._tile_pixels[to_device_tensor(indices, self._device)])
        images = sample_grid(tiles, grids.view(count, size_px, size_px, 2))

        kinds = self._tiles.kinds[indices]
        kinds = kinds[:, : np.count_nonzero(kinds, axis=1).max()]
        corners = self._tiles.boxes[indices, : kinds.shape[1]].reshape(count, -1, 2)
        corners = ((corners * 2 / tile_side_px - 1 - centers) / half_sizes + 1) * size_px / 2
        boxes = np.sort(corners.reshape(count, -1, 2, 2), axis=2).reshape(count, -1, 4)
        return images, boxes, kinds


def _add_padding(images: Tensor, is_empty: BoolArray, random: TensorRandom) -> Tensor:
    """Fill the bottom or the right of some of the `is_empty` patches, as inference does."""
    count = len(images)
    size_px = images.shape[-1]
    is_padded = is_empty[:, None] & (random.rng.random((count, 2)) < _PADDING_PROBABILITY / 2)
    starts = np.where(is_padded, random.rng.integers(size_px // 2, size_px, (count, 2)), size_px)
    positions = torch.arange(size_px, device=random.device)
    is_beyond = positions >= to_device_tensor(starts, random.device)[..., None]
    mask = is_beyond[:, :1, :, None] | is_beyond[:, 1:, None, :]
    return images.masked_fill_(mask, PAD_VALUE / 255)


def _get_box_kinds(layout: Layout) -> IntArray:
    kinds = np.full(layout.is_pasted.shape, BoxKind.EXACT.value)
    kinds[layout.is_photo, 0] = BoxKind.APPROXIMATE
    return np.asarray(kinds * (layout.is_pasted & ~layout.is_distractor[..., None]))
