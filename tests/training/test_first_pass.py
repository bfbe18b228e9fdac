import numpy as np
import onnxruntime
import pytest
import torch
from factories import CLASSES, EXAMPLES, QUICK_RECIPE, load_example_sign, render_photo

import signtree
from signtree.inference.cascade import blend_probabilities
from signtree.inference.session import Session
from signtree.media.preprocessing import resize_square
from signtree.training.classifier.first_pass import choose_early_exit_threshold
from signtree.training.export.graphs import build_classifier_graph
from signtree.training.networks import build_network
from signtree.training.networks.utilities import run_network
from signtree.training.recipes.schema import NetworkConfig

FIRST_PASS_TABLE = "[first_pass]\nlayers = [[16, 4], [24, 2], [24, 1]]\nlength = 1\nloss = 0.01\n"


def add_first_pass(data, model, directory, table):
    recipe_path = directory / "cascade.toml"
    recipe_path.write_text(QUICK_RECIPE + table)
    output_path = recipe_path.with_suffix(".signtree")
    return signtree.train(data, output_path, recipe=recipe_path, init=model, epochs=0).path


@pytest.fixture(scope="module")
def cascade_model(toy_data, toy_model, tmp_path_factory):
    return add_first_pass(toy_data, toy_model, tmp_path_factory.mktemp("cascade"), FIRST_PASS_TABLE)


@pytest.fixture(scope="module")
def blended_model(toy_data, toy_model, tmp_path_factory):
    table = FIRST_PASS_TABLE + "weight = 0.25\n"
    return add_first_pass(toy_data, toy_model, tmp_path_factory.mktemp("blended"), table)


@pytest.fixture(scope="module")
def crops():
    rng = np.random.default_rng(4)
    images = [render_photo(name, rng) for name in [*CLASSES.values(), "sky", "parking"] * 8]
    return np.stack([resize_square(image, 24) for image in images])


def test_confident_crops_exit_early_and_others_use_main_network(cascade_model, toy_model, crops):
    cascade = signtree.load(cascade_model, precision="float").cascade
    main_network = signtree.load(toy_model, precision="float").cascade
    first_probabilities = cascade.run_first_pass(crops)
    exits_early = first_probabilities[:, :4].max(axis=1) > cascade.early_exit_threshold
    assert 0 < exits_early.sum() < len(crops)
    probabilities = cascade(crops)
    np.testing.assert_allclose(
        probabilities[exits_early], first_probabilities[exits_early], atol=1e-6
    )
    # The cascade's main network was loaded from the float16 kernels of `toy_model`.
    np.testing.assert_allclose(
        probabilities[~exits_early], main_network(crops)[~exits_early], atol=0.02
    )


def test_remaining_crops_get_weighted_geometric_mean(blended_model, crops):
    cascade = signtree.load(blended_model, precision="float").cascade
    first = cascade.run_first_pass(crops)
    remains = first[:, :4].max(axis=1) <= cascade.early_exit_threshold
    assert remains.any()
    products = (first * np.hstack(cascade.run_flat_classifier(crops)).astype(float) ** 3) ** 0.25
    expected = np.where(remains[:, None], products / products.sum(axis=1)[:, None], first)
    np.testing.assert_allclose(cascade(crops), expected, atol=1e-5)


def test_blend_of_disjoint_certain_predictions_follows_main_network():
    first, main = np.eye(2, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(blend_probabilities(first, main, 0.5), main)


@pytest.mark.parametrize("precision", ["float", "int8"])
@pytest.mark.parametrize("model_fixture", ["cascade_model", "blended_model"])
def test_exported_graph_matches_cascade(model_fixture, precision, crops, tmp_path, request):
    cascade_model = request.getfixturevalue(model_fixture)
    graph_path = signtree.export(cascade_model, tmp_path / "m.onnx", precision=precision)
    outputs = onnxruntime.InferenceSession(graph_path).run(None, {"images": crops})
    expected = signtree.load(cascade_model, precision=precision).cascade(crops)
    np.testing.assert_allclose(np.hstack(outputs), expected, atol=1e-5)


def test_add_sign_removes_first_pass(cascade_model, tmp_path):
    output_path = tmp_path / "m.signtree"
    signtree.add_sign(EXAMPLES / "parking.svg", "p", output_path, model=cascade_model)
    classifier = signtree.load(output_path)
    assert classifier.cascade.run_first_pass(np.zeros((1, 24, 24, 3), np.uint8)) is None
    assert classifier.classify(load_example_sign("parking"))[0].best_guess == "p"


def test_explanation_reports_first_pass_without_early_exit(cascade_model):
    stage = signtree.explain(load_example_sign("sky"), cascade_model).stages[0]
    assert stage.title == "first pass (not sure enough)"


@pytest.mark.parametrize("seed", range(5))
def test_early_exit_threshold_limits_regression_rate(seed):
    rng = np.random.default_rng(seed)
    confidences = 1 - rng.random(1000) ** 3
    is_regression = rng.random(1000) < 0.2
    threshold = choose_early_exit_threshold(confidences, is_regression, 0.005)
    assert np.sum(is_regression & (confidences > threshold)) == 5
    assert choose_early_exit_threshold(confidences, np.zeros(1000, bool), 0.005) == 0.98


def test_graph_with_first_stride_of_four_matches_network(crops):
    torch.manual_seed(0)
    network = build_network(NetworkConfig(24, ((16, 4), (16, 1))), 5)
    network.head.weight.data *= 100
    expected = torch.from_numpy(run_network(network, crops)).softmax(dim=1)
    assert expected.std(dim=0).max() > 0.02
    outputs = Session(build_classifier_graph(network, 24, 3, 1.0), "graph")(crops)
    np.testing.assert_allclose(np.hstack(outputs), expected, atol=1e-4)
