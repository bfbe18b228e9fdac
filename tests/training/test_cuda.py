"""CUDA-specific tests. The other tests also train on a GPU where they name no device."""

import numpy as np
import pytest
import torch
from factories import TEMPLATES, load_example_sign

import signtree
from signtree.datasets.templates import find_templates, read_templates, resize_templates
from signtree.training.augment.conversion import to_float_images
from signtree.training.augment.random import TensorRandom
from signtree.training.recipes.augmentation import SynthesisConfig
from signtree.training.synthesis.rendering import render_signs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def test_seeded_rendering_matches_cpu():
    templates = resize_templates(read_templates(find_templates(TEMPLATES), 1), 56)
    templates = np.tile(templates, (40, 1, 1, 1))

    def render_on_device(device):
        random = TensorRandom(np.random.default_rng(0), torch.device(device))
        backgrounds = random.sample_uniform(0, 1, len(templates), 3, 40, 40)
        foregrounds = to_float_images(torch.from_numpy(templates).to(device))
        return render_signs(foregrounds, backgrounds, SynthesisConfig(), random).cpu()

    assert (render_on_device("cuda") - render_on_device("cpu")).abs().mean() < 0.001


def test_hierarchical_model_trained_on_gpu_runs_on_cpu(toy_data, quick_recipe, tmp_path):
    tree_path = tmp_path / "tree.yaml"
    tree_path.write_text("groups: [{name: blue, classes: [0, 1]}, {name: red, classes: [2, 10]}]")
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    output_path = tmp_path / "m.signtree"
    signtree.train(toy_data, output_path, recipe=quick_recipe, hierarchy=tree_path)
    assert torch.cuda.max_memory_allocated() > initial_bytes
    images = [load_example_sign("stop"), load_example_sign("keep-right")]
    predictions = signtree.load(output_path).classify(images)
    assert [prediction.best_guess for prediction in predictions] == ["2", "1"]
