"""Image corruptions for robustness tests. They share no code with the training augmentation."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from PIL import Image, ImageFilter

from signtree.core.arrays import FloatArray
from signtree.datasets.dataset import Dataset
from signtree.media.images import read_image

# Takes a crop, the sign's box within it, and a random generator.
Corruption = Callable[[Image.Image, FloatArray, np.random.Generator], Image.Image]


def _convert_to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def _apply_blur(crop, box, rng):
    return crop.filter(ImageFilter.GaussianBlur(0.035 * max(crop.size)))


def _add_noise(crop, box, rng):
    return _convert_to_image(rng.normal(np.asarray(crop), 12))


def _reduce_brightness(crop, box, rng):
    return _convert_to_image(rng.normal(np.asarray(crop) / 8, 1))


def _add_fog(crop, box, rng):
    coarse_density = Image.fromarray(rng.uniform(0.55, 0.8, (3, 3)).astype(np.float32))
    density = np.asarray(coarse_density.resize(crop.size, Image.Resampling.BICUBIC))[..., None]
    return _convert_to_image(np.asarray(crop) * (1 - density) + 210 * density)


def _compress_jpeg(crop, box, rng):
    buffer = io.BytesIO()
    crop.save(buffer, "JPEG", quality=15)
    return Image.open(buffer)


def _add_occlusion(crop, box, rng):
    size = 0.35 * (box[2:] - box[:2])
    top_left = rng.uniform(box[:2], box[2:] - size)
    occlusion_box = np.append(top_left, top_left + size).astype(int).tolist()
    color = tuple(rng.integers(256, size=3).tolist())
    occluded = crop.copy()
    occluded.paste(color, occlusion_box)
    return occluded


def _jitter_box(crop, box, rng, margin, max_shift=0.0):
    """Crop again with `margin` and a random shift, both in box sizes, and edge padding."""
    padding_px = max(crop.size)
    pad_width = [(padding_px, padding_px), (padding_px, padding_px), (0, 0)]
    padded = np.pad(np.asarray(crop), pad_width, mode="edge")
    box_size = box[2:] - box[:2]
    shifted_box = box + np.tile(rng.uniform(-max_shift, max_shift, 2) * box_size, 2)
    window = shifted_box + margin * np.append(-box_size, box_size) + padding_px
    return Image.fromarray(padded).crop(window.round().tolist())


CORRUPTIONS: dict[str, Corruption] = {
    "none": lambda crop, box, rng: crop,
    "Gaussian blur, sigma 3.5% of the side": _apply_blur,
    "Gaussian noise, sigma 12 of 255": _add_noise,
    "brightness x 1/8": _reduce_brightness,
    "patchy fog, 55-80%": _add_fog,
    "JPEG quality 15": _compress_jpeg,
    "occlusion of 12% of the box": _add_occlusion,
    "loose box: margin 30%, off centre by up to 15%": partial(
        _jitter_box, margin=0.3, max_shift=0.15
    ),
    "tight box: margin -5%": partial(_jitter_box, margin=-0.05),
}


def corrupt_dataset(dataset: Dataset, corruption: Corruption) -> Iterator[Image.Image]:
    rng = np.random.default_rng(0)
    for path, box in zip(dataset.paths, dataset.boxes, strict=True):
        yield corruption(read_image(path), box, rng)
