import numpy as np
import onnx
import pytest
from factories import SIGNS, render_street
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import signtree
from signtree import SigntreeError

NORMALIZATION = {"mean": (0.5, 0.4, 0.3), "deviation": (0.2, 0.1, 0.4)}


def write_graph(path, shape=("count", 3, 8, 8), softmax=False, pool_name="means"):
    """Write a network whose logits are the means of the three channels."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["images"], [pool_name], pool_name),
        helper.make_node("Flatten", [pool_name], ["rows"]),
        helper.make_node("MatMul", ["rows", "eye"], ["logits"]),
        helper.make_node("Softmax" if softmax else "Identity", ["logits"], ["probabilities"]),
    ]
    shapes = {"images": shape, "probabilities": [shape[0], 3]}
    graph_input, graph_output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in shapes
    )
    eye = numpy_helper.from_array(np.eye(3, dtype=np.float32), "eye")
    graph = helper.make_graph(nodes, "own", [graph_input], [graph_output], [eye])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.fixture
def class_table(tmp_path):
    (tmp_path / "classes.csv").write_text("id,name\n10,Red\n2,Green\n1,Blue\n")
    return tmp_path / "classes.csv"


@pytest.fixture
def wrapped_model(class_table, tmp_path):
    return signtree.wrap(
        write_graph(tmp_path / "n.onnx"), class_table, tmp_path / "w.signtree", **NORMALIZATION
    )


@pytest.mark.parametrize("softmax", [False, True])
def test_wrapped_graph_gets_normalized_rgb_and_keeps_output_order(softmax, class_table, tmp_path):
    graph = write_graph(tmp_path / "n.onnx", softmax=softmax)
    model = signtree.load(
        signtree.wrap(graph, class_table, tmp_path / "m.signtree", **NORMALIZATION)
    )
    image = Image.new("RGB", (20, 30), (255, 102, 51))
    exponentials = np.exp([2.5, 0, -0.25])
    np.testing.assert_allclose(
        model.probabilities(image)[0], exponentials / exponentials.sum(), atol=1e-5
    )
    assert [(prediction.label, prediction.name) for prediction in model.classify(image)] == [
        ("10", "Red")
    ]


def test_wrapped_model_works_with_every_inference_command(wrapped_model, command, tmp_path):
    render_street([("keep-right", 100, 60, 60)]).save(tmp_path / "street.png")
    assert "Green" in command("detect", tmp_path / "street.png", "--model", wrapped_model).out
    assert "wrapped from an ONNX file" in command("info", wrapped_model).out
    (tmp_path / "data/10").mkdir(parents=True)
    Image.new("RGB", (9, 9), "red").save(tmp_path / "data/10/a.png")
    assert (
        signtree.evaluate(tmp_path / "data", wrapped_model, report=tmp_path / "r.html").accuracy
        == 1
    )
    signtree.explain(SIGNS / "stop.png", wrapped_model, out=tmp_path / "why.png")
    assert onnx.load(signtree.export(wrapped_model, tmp_path / "m.onnx")).metadata_props


def test_wrapped_model_is_rejected_for_training(wrapped_model, toy_data, tmp_path):
    with pytest.raises(SigntreeError, match="wraps another"):
        signtree.train(toy_data, tmp_path / "m.signtree", init=wrapped_model)
    with pytest.raises(SigntreeError, match="wraps another"):
        signtree.add_sign(SIGNS / "stop.png", "new", tmp_path / "m.signtree", model=wrapped_model)


@pytest.mark.parametrize(
    ("shape", "size", "message"),
    [
        ((1, 3, 8, 8), None, "whose count is dynamic"),
        (("count", 3, 8, 9), None, "shapes"),
        (("count", 3, "h", "w"), None, "--size"),
        (("count", 3, 8, 8), 16, "but size is 16"),
    ],
)
def test_graph_with_unsupported_input_shape_is_rejected(
    shape, size, message, class_table, tmp_path
):
    graph = write_graph(tmp_path / "n.onnx", shape)
    with pytest.raises(SigntreeError, match=message):
        signtree.wrap(graph, class_table, tmp_path / "m.signtree", size=size, **NORMALIZATION)


def test_non_onnx_file_and_class_count_mismatch_are_rejected(class_table, tmp_path):
    with pytest.raises(SigntreeError, match="is not an ONNX file"):
        signtree.wrap(class_table, class_table, tmp_path / "m.signtree", **NORMALIZATION)
    class_table.write_text("id,name\n10,Red\n2,Green\n")
    with pytest.raises(SigntreeError, match="3 outputs"):
        signtree.wrap(
            write_graph(tmp_path / "n.onnx"), class_table, tmp_path / "m.signtree", **NORMALIZATION
        )


@pytest.mark.parametrize("name", ["location_pool", "head/allocation", "location"])
def test_graph_with_location_in_its_names_is_wrapped(name, class_table, tmp_path):
    graph = write_graph(tmp_path / "n.onnx", pool_name=name)
    model = signtree.load(
        signtree.wrap(graph, class_table, tmp_path / "m.signtree", **NORMALIZATION)
    )
    assert model.classify(Image.new("RGB", (9, 9), "red"))[0].name == "Red"


def test_graph_with_external_data_is_not_wrapped(class_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = write_graph(tmp_path / "n.onnx")
    onnx.save(
        onnx.load(graph), graph, save_as_external_data=True, location="data", size_threshold=0
    )
    with pytest.raises(SigntreeError, match="refers to another file"):
        signtree.wrap(graph, class_table, tmp_path / "m.signtree", **NORMALIZATION)
