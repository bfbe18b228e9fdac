from typing import get_args

import numpy as np
import onnx
import pytest
import torch

from signtree.inference.session import Session
from signtree.taxonomy.classes import OUTLIERS
from signtree.training.export.graphs import build_classifier_graph
from signtree.training.networks import build_network
from signtree.training.networks.utilities import count_multiply_adds, count_parameters, run_network
from signtree.training.recipes.loader import load_recipe
from signtree.training.recipes.schema import NetworkConfig, NetworkFamily


@pytest.mark.parametrize("family", get_args(NetworkFamily))
def test_every_family_in_schema_is_registered(family):
    layers = ((8, 4), (8, 2), (8, 2)) if family == "finder" else ((8, 1),)
    network = build_network(NetworkConfig(32, layers, family), 3)
    assert network(torch.rand(2, 3, 32, 32)).shape[:2] == (2, 3)


def test_tiny_network_has_at_most_50_000_parameters_on_gtsrb():
    network = build_network(load_recipe("tiny").network, 43 + len(OUTLIERS))
    assert count_parameters(network) <= 50_000


@pytest.mark.parametrize(
    ("recipe_name", "expected_parameters", "expected_multiply_adds"),
    [("vgg8", 2_668_875, 125.7e6), ("pcnn", 42_107, 14.9e6)],
)
def test_paper_networks_have_published_size(
    recipe_name, expected_parameters, expected_multiply_adds
):
    config = load_recipe(recipe_name).network
    network = build_network(config, 43)
    assert count_parameters(network) == expected_parameters
    multiply_adds = count_multiply_adds(network, config.size)
    assert multiply_adds == pytest.approx(expected_multiply_adds, rel=0.005)


@pytest.mark.parametrize("family", ["convnet", "vgg", "pcnn"])
@pytest.mark.parametrize("seed", range(4))
def test_exported_graph_matches_random_network(family, seed):
    rng = np.random.default_rng(seed)
    layers = tuple((int(rng.integers(2, 20)), int(rng.integers(1, 3))) for _ in range(3))
    size_px = int(rng.integers(24, 40))
    torch.manual_seed(seed)
    config = NetworkConfig(size_px, layers, family, dense=seed % 2 * 8, dropout=0.5)
    network = build_network(config, 5)
    # A forward pass in training mode gives the batch norms non-trivial statistics.
    network(torch.rand(8, 3, size_px, size_px))
    crops = rng.integers(256, size=(40, size_px, size_px, 3), dtype=np.uint8)
    crops[0] = 0
    crops[1] //= 64
    graph = build_classifier_graph(network, size_px, 3, temperature=0.1)
    onnx.checker.check_model(graph, full_check=True)
    expected = torch.from_numpy(run_network(network, crops) / 0.1).softmax(dim=1)
    assert np.allclose(np.hstack(Session(graph, "graph")(crops)), expected, atol=1e-4)
