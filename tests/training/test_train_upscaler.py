import numpy as np
import onnx
import pytest
import torch
from factories import SIGNS, load_example_sign
from onnx import helper
from PIL import Image

import signtree
from signtree import SigntreeError
from signtree.inference.upscaler import Upscaler
from signtree.models.archive import read_model
from signtree.training.engine.pretrained import load_all_weights
from signtree.training.networks import build_network
from signtree.training.recipes.loader import load_recipe

SMALL_UPSCALER_RECIPE = """
epochs = 8
min_epoch_images = 640
batch_size = 16
[network]
size = 32
layers = [[16, 1]]
[optimiser]
warmup_steps = 5
rate = 0.003
"""


def write_inverting_upscaler(path, input_shape=(1, 3, "h", "w"), scale_factor=2.0):
    """Write an ONNX graph that upsamples an image and inverts its colors."""
    dtype = onnx.TensorProto.FLOAT
    nodes = [
        helper.make_node("Resize", ["lr", "", "scales"], ["resized"]),
        helper.make_node("Sub", ["one", "resized"], ["sr"]),
    ]
    inputs = [helper.make_tensor_value_info("lr", dtype, input_shape)]
    outputs = [helper.make_tensor_value_info("sr", dtype, None)]
    constants = [
        helper.make_tensor("scales", dtype, [4], [1, 1, scale_factor, scale_factor]),
        helper.make_tensor("one", dtype, [], [1]),
    ]
    graph = helper.make_graph(nodes, "custom", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=7), path)
    return path


def test_trained_upscaler_beats_bicubic_and_graph_matches_weights(toy_data, tmp_path):
    recipe_path = tmp_path / "quick.toml"
    recipe_path.write_text(SMALL_UPSCALER_RECIPE)
    trained = signtree.train(toy_data, tmp_path / "u.signtree", task="upscale", recipe=recipe_path)
    metrics = trained.manifest.metrics.history[-1].figures
    assert metrics["psnr"] > metrics["bicubic_psnr"] + 0.5

    network = build_network(load_recipe(recipe_path, "upscale").network, 3)
    load_all_weights(network, read_model(trained.path, "upscale"))
    image = load_example_sign("stop").resize((9, 7))
    output = network.eval()(torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255)[0]
    expected = output.detach().permute(1, 2, 0).clamp(0, 1).numpy() * 255
    assert np.abs(np.asarray(Upscaler(trained.path)(image)) - expected).max() < 1.5
    with pytest.raises(SigntreeError, match="is no classifier"):
        signtree.load(trained.path)


def test_upscale_preserves_directories_and_reports_invalid_files(command, tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    for name in ("a/x.png", "a/x.jpg"):
        load_example_sign("stop").resize((12, 15)).save(tmp_path / "in" / name)
    (tmp_path / "in/corrupt.png").write_text("not an image")
    Image.new("RGB", (2000, 10)).save(tmp_path / "in/wide.png")
    result = command("upscale", tmp_path / "in", "--out", tmp_path / "out")
    assert result.status == 1
    assert "corrupt.png" in result.err
    assert "wide.png" in result.err
    sizes = {path.name: Image.open(path).size for path in (tmp_path / "out/a").iterdir()}
    assert sizes == {"x.png": (48, 60), "x-2.png": (48, 60)}
    assert "already exists" in command("upscale", SIGNS, "--out", tmp_path / "out").err


def test_custom_upscaler_is_applied_only_to_small_crops(bundled, tmp_path):
    classifier = signtree.load(upscaler=write_inverting_upscaler(tmp_path / "custom.onnx"))
    small = load_example_sign("keep-right").resize((31, 31))
    large = load_example_sign("keep-right").resize((32, 32))
    inverted = small.resize((62, 62), Image.Resampling.NEAREST).point(lambda value: 255 - value)
    assert classifier.classify([small, large]) == bundled.classify([inverted, large])


@pytest.mark.parametrize("options", [{"input_shape": (1, 1, "h", "w")}, {"scale_factor": 1.0}])
def test_upscaler_graph_with_wrong_signature_is_rejected(options, tmp_path):
    graph_path = write_inverting_upscaler(tmp_path / "custom.onnx", **options)
    with pytest.raises(SigntreeError, match="must take float RGB"):
        signtree.load(upscaler=graph_path)


@pytest.mark.parametrize("options", [{"hierarchy": "auto"}, {"recipe": "fast"}])
def test_options_of_other_tasks_are_rejected(options, toy_data, tmp_path):
    with pytest.raises(SigntreeError, match="--task"):
        signtree.train(toy_data, tmp_path / "u.signtree", task="upscale", **options)
