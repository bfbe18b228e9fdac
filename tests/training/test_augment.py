import numpy as np
import pytest
import torch

from signtree.training.augment.geometric import build_sampling_grids
from signtree.training.augment.photometric import apply_photometric
from signtree.training.augment.random import TensorRandom
from signtree.training.augment.sensor import (
    apply_compression,
    apply_gaussian_blur,
    apply_motion_blur,
    lower_resolution,
)
from signtree.training.recipes.augmentation import AugmentationConfig, SynthesisConfig

SENSOR_TRANSFORMS = [apply_gaussian_blur, apply_motion_blur, lower_resolution, apply_compression]


def create_random():
    return TensorRandom(np.random.default_rng(0), torch.device("cpu"))


@pytest.mark.parametrize(
    "config", [AugmentationConfig(), SynthesisConfig(), AugmentationConfig(rotation=45, stretch=1)]
)
def test_sampling_grids_are_never_mirrored_or_inverted(config):
    boxes = torch.tensor([[0.1, 0.1, 0.9, 0.9]] * 2000)
    grids = build_sampling_grids(boxes, 4, config, create_random())
    x_axes = grids[:, 0, 1] - grids[:, 0, 0]
    y_axes = grids[:, 1, 0] - grids[:, 0, 0]
    assert (x_axes[:, 0] > 0).all()
    assert (y_axes[:, 1] > 0).all()
    assert (x_axes[:, 0] * y_axes[:, 1] > x_axes[:, 1] * y_axes[:, 0]).all()


def test_identity_config_samples_exactly_the_box():
    config = AugmentationConfig(rotation=0, shear=0, stretch=0, shift=0, tightest=1, loosest=1)
    boxes = torch.tensor([[0.5, 0.0, 1.0, 0.5]])
    grid = build_sampling_grids(boxes, 2, config, create_random())[0]
    assert torch.allclose(grid[0, 0], torch.tensor([0.25, -0.75]))
    assert torch.allclose(grid[1, 1], torch.tensor([0.75, -0.25]))


def test_disabled_photometric_augmentation_is_identity():
    config = AugmentationConfig(**dict.fromkeys(AugmentationConfig.__struct_fields__, 0))
    images = create_random().sample_uniform(0.1, 1, 4, 3, 16, 16)
    augmented = apply_photometric(images.clone(), config, create_random())
    assert torch.allclose(augmented, images, atol=1e-5)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_photometric_augmentation_keeps_uniform_images_in_range(value):
    keys = ("shadows", "blurred", "shaken", "covered", "noisy", "low_resolution", "compressed")
    config = AugmentationConfig(**dict.fromkeys(keys, 1))
    augmented = apply_photometric(torch.full((64, 3, 16, 16), value), config, create_random())
    assert ((augmented >= 0) & (augmented <= 1)).all()


@pytest.mark.parametrize("transform", SENSOR_TRANSFORMS)
def test_sensor_transform_does_not_mix_images_or_channels(transform):
    images = create_random().sample_uniform(0, 1, 5, 3, 1, 1).expand(5, 3, 16, 16)
    assert (transform(images, create_random()) - images).mean(dim=(2, 3)).abs().max() < 0.02


@pytest.mark.parametrize("transform", SENSOR_TRANSFORMS)
@pytest.mark.parametrize("size_px", [20, 45, 64])
def test_sensor_transform_does_not_translate_images(transform, size_px):
    ramp = torch.linspace(0.2, 0.8, size_px)
    images = ((ramp + ramp[:, None]) / 2).expand(64, 3, size_px, size_px)
    assert (transform(images, create_random()) - images).mean(dim=(0, 1)).abs().max() < 0.03
