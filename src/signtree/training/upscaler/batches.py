"""Low- and high-resolution training pairs, and the SRGAN losses."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from signtree.core.arrays import ByteArray
from signtree.training.augment.conversion import to_float_images
from signtree.training.augment.photometric import apply_photometric
from signtree.training.augment.random import TensorRandom
from signtree.training.networks.srgan import SCALE_FACTOR
from signtree.training.recipes.augmentation import AugmentationConfig


@dataclass
class GeneratorBatch:
    """The generator's batch.

    Attributes:
        inputs: The low-resolution images.
        targets: The high-resolution images.
        discriminator: If set, its adversarial loss is added to the content loss.
        adversarial_weight: The weight of the adversarial loss.
        generated: The generator's detached outputs, set by `compute_loss`.
    """

    inputs: Tensor
    targets: Tensor
    discriminator: nn.Module | None = None
    adversarial_weight: float = 0
    generated: Tensor | None = None

    def compute_loss(self, outputs: Tensor) -> Tensor:
        self.generated = outputs.detach()
        # Per-image RMSE weighs dark crops nearly as much as bright ones.
        squared_errors = (outputs - self.targets).square().mean(dim=(1, 2, 3))
        content_loss = (squared_errors + 1e-6).sqrt().mean()
        if self.discriminator is None:
            return content_loss
        logits = self.discriminator(_normalize_brightness(outputs))
        return content_loss + self.adversarial_weight * functional.softplus(-logits).mean()

    def build_discriminator_batch(self) -> DiscriminatorBatch:
        """Return the targets and the generated images, after `compute_loss` has run."""
        assert self.generated is not None
        return DiscriminatorBatch(_normalize_brightness(torch.cat([self.targets, self.generated])))


@dataclass(frozen=True)
class DiscriminatorBatch:
    """Real images, followed by equally many generated ones."""

    inputs: Tensor

    def compute_loss(self, outputs: Tensor) -> Tensor:
        real_logits, fake_logits = outputs.chunk(2)
        return functional.softplus(-real_logits).mean() + functional.softplus(fake_logits).mean()


def sample_generator_batch(
    crops: ByteArray, count: int, config: AugmentationConfig, random: TensorRandom
) -> GeneratorBatch:
    """Return `count` augmented pairs, at one random size between half and all of the crops'."""
    indices = random.rng.integers(len(crops), size=count)
    images = to_float_images(torch.from_numpy(crops[indices]).to(random.device))
    crop_side_px = crops.shape[1]
    input_side_px = int(random.rng.integers(crop_side_px // 2, crop_side_px + 1)) // SCALE_FACTOR
    targets = _resize_bicubic(images, input_side_px * SCALE_FACTOR)
    targets = apply_photometric(targets, config, random)
    noise_scale = random.sample_uniform(0, 1, count, 1, 1, 1) ** 3
    noise = noise_scale * random.sample_symmetric(0.02, count, 3, input_side_px, input_side_px)
    return GeneratorBatch(downscale_images(targets) + noise, targets)


def downscale_images(images: Tensor) -> Tensor:
    """Return `images` reduced by `SCALE_FACTOR` and quantized to 8 bits."""
    return (_resize_bicubic(images, images.shape[-1] // SCALE_FACTOR) * 255).round() / 255


def _resize_bicubic(images: Tensor, size_px: int) -> Tensor:
    return functional.interpolate(images, size_px, mode="bicubic", antialias=True).clamp(0, 1)


def _normalize_brightness(images: Tensor) -> Tensor:
    """Return the relative contrast, so that the discriminator sees texture in dark images too."""
    mean = images.mean(dim=(1, 2, 3), keepdim=True).detach()
    return (images - mean) / (mean.abs() + 0.05)
