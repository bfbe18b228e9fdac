import numpy as np
import pytest
import torch
from factories import load_example_sign
from msgspec import structs

import signtree
from signtree import SigntreeError
from signtree.media.images import read_image
from signtree.media.preprocessing import resize_square
from signtree.training.engine.devices import choose_device
from signtree.training.engine.optimizer import orthogonalize_matrix, orthogonalize_padded
from signtree.training.engine.pretrained import load_pretrained_weights, resolve_pretrained_model
from signtree.training.engine.sampler import HardExampleSampler, compute_sample_weights
from signtree.training.networks import build_network
from signtree.training.networks.utilities import run_network
from signtree.training.recipes.loader import load_recipe


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is usable here")
def test_unusable_cuda_raises_error_with_cause():
    with pytest.raises(SigntreeError, match=r"cuda: cannot be used \(.+\)"):
        choose_device("cuda")


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_orthogonalization_moves_singular_values_towards_one(shape):
    rng = np.random.default_rng(0)
    matrix = torch.from_numpy(rng.normal(size=shape) * rng.uniform(100, 900, shape[1]))
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(matrix))
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.3


@pytest.mark.parametrize(("balance", "expected_fraction"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_balance_sets_sampled_fraction_of_rare_class(balance, expected_fraction):
    labels = np.repeat([0, 1], [90, 10])
    sampler = HardExampleSampler(compute_sample_weights(labels, balance), max_boost=1)
    indices = sampler.sample_indices(1000, np.random.default_rng(0))
    assert labels[indices].mean() == pytest.approx(expected_fraction, abs=0.005)


def test_sampler_limits_oversampling_to_max_boost():
    sampler = HardExampleSampler(np.ones(2), max_boost=4)
    for _ in range(20):
        sampler.update_difficulty(np.arange(2), np.array([0.0, 1.0]))
    indices = sampler.sample_indices(1000, np.random.default_rng(0))
    assert indices.mean() == pytest.approx(0.8, abs=0.005)


@pytest.mark.parametrize("sample_count", [1, 255, 257, 10_001])
def test_blocked_sampler_matches_flat_cumulative_sum(sample_count):
    rng = np.random.default_rng(sample_count)
    weights = rng.random(sample_count)
    hard_indices = rng.permutation(sample_count)[:50]
    sampler = HardExampleSampler(weights, max_boost=9)
    sampler.update_difficulty(hard_indices, np.ones(len(hard_indices)))

    difficulty = np.full(sample_count, 0.5)
    difficulty[hard_indices] = 0.8
    cumulative_weights = np.cumsum(weights * (1 + 8 * difficulty))
    quantiles = (np.arange(64) + np.random.default_rng(1).random(64)) / 64
    expected = np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])
    np.testing.assert_array_equal(sampler.sample_indices(64, np.random.default_rng(1)), expected)


@pytest.mark.parametrize(
    ("recipe_name", "has_seen_data", "expected_model", "expected_warning_count"),
    [("fast", False, "convnet", 0), ("fast", True, None, 1), ("tiny", True, None, 0)],
)
def test_auto_init_warns_only_when_it_rejects_matching_layers(
    recipe_name, has_seen_data, expected_model, expected_warning_count, caplog
):
    archive = resolve_pretrained_model("auto", load_recipe(recipe_name), has_seen_data)
    assert (archive and archive.path.stem) == expected_model
    assert caplog.text.count("starts from random weights") == expected_warning_count


def test_catalog_model_as_init_of_fast_recipe_stands_for_convnet(caplog):
    assert resolve_pretrained_model("de", load_recipe("fast"), False).path.stem == "convnet"
    assert "Starting from the bundled convnet" in caplog.text
    with pytest.raises(signtree.SigntreeError, match="other layers than recipe tiny"):
        resolve_pretrained_model("de", load_recipe("tiny"), False)


def append_layers(recipe, *layers):
    network = structs.replace(recipe.network, layers=(*recipe.network.layers, *layers))
    return structs.replace(recipe, network=network)


def test_deeper_network_starts_with_logits_of_init_model():
    images = [read_image(load_example_sign(name)) for name in ("stop", "give-way", "parking")]
    crops = np.array([resize_square(image, 40) for image in images])
    logits = []
    for added_count in (0, 2):
        recipe = append_layers(load_recipe("fast"), *[(128, 1)] * added_count)
        archive = resolve_pretrained_model("convnet", recipe, False)
        classes = archive.manifest.classes
        network = build_network(recipe.network, len(classes))
        load_pretrained_weights(network, archive, classes, same_data=True)
        logits.append(run_network(network, crops))
    np.testing.assert_allclose(*logits, atol=0.02)


def test_auto_init_needs_equal_depth():
    recipe = append_layers(load_recipe("fast"), (128, 1))
    assert resolve_pretrained_model("auto", recipe, False) is None


def test_recipe_best_fine_tunes_all_layers_of_gtsrb(toy_data, tmp_path):
    options = {"recipe": "best", "init": "gtsrb", "epochs": 0.02}
    trained = signtree.train(toy_data, tmp_path / "m.signtree", **options)
    actual, expected = (signtree.info(model).training.recipe for model in (trained.path, "gtsrb"))
    assert actual["network"] == expected["network"]


@pytest.mark.parametrize("layer", [(128, 2), (160, 1)])
def test_added_layer_that_cannot_be_identity_is_refused(layer):
    with pytest.raises(SigntreeError, match="other layers"):
        resolve_pretrained_model("convnet", append_layers(load_recipe("fast"), layer), False)


def test_padded_batch_orthogonalizes_like_single_matrices():
    rng = np.random.default_rng(0)
    shapes = [(8, 27), (24, 72), (40, 24), (1, 5)]
    matrices = [
        torch.from_numpy(rng.normal(size=shape) * 10 ** shape[0] ** 0.3) for shape in shapes
    ]
    for matrix, result in zip(matrices, orthogonalize_padded(matrices, torch.float64), strict=True):
        torch.testing.assert_close(result, orthogonalize_matrix(matrix))
