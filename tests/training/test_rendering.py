import numpy as np
import pytest
import torch
from factories import TEMPLATES
from PIL import Image

from signtree import SigntreeError
from signtree.datasets.templates import find_templates, read_templates, resize_templates
from signtree.training.augment.random import TensorRandom
from signtree.training.recipes.augmentation import SynthesisConfig
from signtree.training.synthesis.backgrounds import sample_background_patches
from signtree.training.synthesis.hard_negatives import generate_hard_negatives
from signtree.training.synthesis.procedural_signs import drop_similar_templates, generate_templates
from signtree.training.synthesis.rendering import render_signs

NO_AUGMENTATION = {
    **dict.fromkeys(SynthesisConfig.__struct_fields__, 0),
    "tightest": 1.5,
    "loosest": 1.5,
}


def render_squares(config, count=64):
    """Render a red square with a white border on a blue background."""
    templates = torch.zeros(count, 4, 32, 32)
    templates[:, :, 4:28, 4:28] = 1
    templates[:, 1:3, 9:23, 9:23] = 0
    backgrounds = torch.zeros(count, 3, 40, 40)
    backgrounds[:, 2] = 0.8
    random = TensorRandom(np.random.default_rng(0), torch.device("cpu"))
    return render_signs(templates, backgrounds, config, random)


def test_template_is_composited_over_background():
    images = render_squares(SynthesisConfig(tightest=1.4, neighbours=0))
    assert ((images >= 0) & (images <= 1)).all()
    center_channels = images[:, :, 18:22, 18:22].mean(dim=(2, 3)).argmax(dim=1)
    corner_channels = images[:, :, :3, :3].mean(dim=(2, 3)).argmax(dim=1)
    assert (center_channels == 0).float().mean() > 0.8
    assert (corner_channels == 2).float().mean() > 0.8


def test_rendering_without_augmentation_preserves_colors():
    images = render_squares(SynthesisConfig(**NO_AUGMENTATION))
    assert torch.allclose(images[:, :, 20, 20], torch.tensor([1.0, 0, 0]), atol=1e-3)
    assert torch.allclose(images[:, :, 0, 0], torch.tensor([0, 0, 0.8]), atol=1e-3)


@pytest.mark.parametrize("key", sorted({*NO_AUGMENTATION} - {"tightest", "loosest", "follow_box"}))
def test_each_synthesis_setting_changes_images(key):
    value = 20 if key == "rotation" else 0.3
    baseline = render_squares(SynthesisConfig(**NO_AUGMENTATION))
    augmented = render_squares(SynthesisConfig(**{**NO_AUGMENTATION, key: value}))
    assert (augmented - baseline).abs().max() > 0.05


def test_procedural_templates_are_deterministic_and_distinct():
    templates = generate_templates(50, np.random.default_rng(1))
    assert np.array_equal(templates, generate_templates(50, np.random.default_rng(1)))
    assert len({template.tobytes() for template in templates}) == 50


def test_procedural_template_equal_to_known_one_is_dropped():
    candidates = generate_templates(50, np.random.default_rng(1))
    remaining = {
        template.tobytes() for template in drop_similar_templates(candidates, candidates[:1])
    }
    assert candidates[0].tobytes() not in remaining
    assert len(remaining) > 40


@pytest.mark.parametrize("seed", range(3))
def test_hard_negative_keeps_outline_and_differs_from_every_template(seed):
    templates = resize_templates(read_templates(find_templates(TEMPLATES)), 48)
    labels = np.arange(len(templates))
    negatives = generate_hard_negatives(templates, labels, 40, np.random.default_rng(seed))
    differences = np.abs(negatives[:, None].astype(int) - templates).mean(axis=(2, 3))
    assert len(negatives) > 5
    assert (differences[..., 3].min(axis=1) < 1).all()
    assert (differences.sum(axis=2).min(axis=1) > 10).all()


def test_background_patches_accept_any_size_and_report_corrupt_files(tmp_path):
    Image.new("RGB", (900, 500), "red").save(tmp_path / "large.png")
    Image.new("RGB", (3, 1), "red").save(tmp_path / "small.png")
    (tmp_path / "truncated.jpg").write_bytes(b"\xff\xd8")
    patches, failures = sample_background_patches(tmp_path, 20, 2, np.random.default_rng(0))
    assert (patches.reshape(-1, 3) == [255, 0, 0]).all()
    assert [failure.source for failure in failures] == [str(tmp_path / "truncated.jpg")]


def test_empty_background_directory_is_rejected(tmp_path):
    with pytest.raises(SigntreeError, match="contains no images"):
        sample_background_patches(tmp_path, 20, 1, np.random.default_rng(0))
