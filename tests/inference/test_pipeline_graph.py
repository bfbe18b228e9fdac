"""The exported pipeline graph, in stock ONNX Runtime, against `detect`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from factories import EXAMPLES, SIGNS, render_street, render_zone_board
from onnx import TensorProto, helper
from PIL import Image
from pipeline_graph import count_agreements

import signtree
from signtree.inference import proposals
from signtree.inference.detections import Detections
from signtree.inference.pipeline import compute_nested_suppression_mask
from signtree.inference.pipeline_graph import proposals as graph_proposals
from signtree.inference.pipeline_graph.crops import add_crops
from signtree.inference.pipeline_graph.plates import add_plate_removal
from signtree.inference.pipeline_graph.scoring import add_keep_mask
from signtree.inference.pipeline_graph.values import add_reconciliation
from signtree.inference.plates.attachment import PlateMatcher
from signtree.inference.values.encoding import encode_number
from signtree.inference.values.reconciliation import ValueReconciler
from signtree.media.frames import Frame
from signtree.media.preprocessing import resize_square
from signtree.models.onnx.expressions import ExpressionGraph
from signtree.taxonomy.classes import SignClass

STREET_IMAGE = EXAMPLES / "street.jpg"


def create_runner(model):
    """Return a function from input arrays to the outputs by name."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run_graph(*arrays):
        inputs = dict(zip([each.name for each in session.get_inputs()], arrays, strict=True))
        names = [each.name for each in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))

    return run_graph


def run_stage(build, *arrays):
    """Return the values of the tensors that `build` makes from `arrays`."""
    graph = ExpressionGraph()
    inputs = [
        graph.add_input(f"input{index}", array.dtype, [None] * array.ndim)
        for index, array in enumerate(arrays)
    ]
    for index, output in enumerate(build(*inputs)):
        graph.add_output(f"output{index}", output.cast_dtype(np.float32), np.float32, None)
    return list(create_runner(graph.model.SerializeToString())(*arrays).values())


def sample_boxes(rng, count, extent_px=100, side_range_px=(5, 60)):
    corners = rng.uniform(0, extent_px, (count, 2))
    sizes = rng.uniform(*side_range_px, (count, 2))
    return np.hstack([corners, corners + sizes]).astype(np.float32)


def assert_graph_matches_detect(run_graph, model, image, **options):
    frame = np.asarray(image)
    detections = model.detect(frame, **options)
    outputs = run_graph(frame[None])
    assert len(outputs["boxes"]) == len(detections)
    assert count_agreements(detections, outputs, model.threshold) == len(detections)
    assert outputs["scores"].tolist() == sorted(outputs["scores"].tolist(), reverse=True)
    return detections


@pytest.fixture(scope="module")
def graph_path(tmp_path_factory):
    return signtree.export("de", tmp_path_factory.mktemp("graph") / "de.onnx", pipeline=True)


@pytest.fixture(scope="module")
def run_graph(graph_path):
    return create_runner(graph_path)


def test_graph_is_standard_opset_13_with_labels(graph_path, bundled):
    model = onnx.load(graph_path)
    onnx.checker.check_model(model)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 13)]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(metadata["labels"]) == [each.id for each in bundled.classes]
    assert metadata["name_lines"].splitlines() == [each.name for each in bundled.classes]


def test_graph_matches_detect_on_street(run_graph, bundled):
    assert len(assert_graph_matches_detect(run_graph, bundled, Image.open(STREET_IMAGE))) == 4


@pytest.mark.parametrize(
    ("placements", "size"),
    [
        ([("no-entry", 30, 40, 380), ("give-way", 500, 90, 130)], (701, 453)),
        ([("keep-right", 0, 0, 50), ("no-entry", 150, 71, 50)], (201, 121)),
        ([("speed-limit-50", 40, 30, 70)], (200, 130)),
        ([("no-entry", 3, 3, 44)], (50, 50)),
        ([("no-entry", 2020, 30, 60)], (2300, 128)),
    ],
    ids=["pyramid", "frame-edges", "value", "one-level", "tile-border"],
)
def test_graph_matches_detect_at_any_size(run_graph, bundled, placements, size):
    detections = assert_graph_matches_detect(run_graph, bundled, render_street(placements, size))
    assert len(detections) >= len(placements)


def test_graph_matches_detect_on_sign_on_backing_board(tmp_path):
    run_graph = create_runner(signtree.export("gtsrb", tmp_path / "g.onnx", pipeline=True))
    image = render_street([("no-entry", 250, 60, 50)])
    image.paste(render_zone_board(70), (60, 90))
    detections = assert_graph_matches_detect(run_graph, signtree.load("gtsrb"), image)
    (limit,) = [each for each in detections if each.speed_limit == 30]
    assert limit.box[3] - limit.box[1] < 62


@pytest.mark.parametrize("size", [(1, 1), (300, 2), (320, 200)])
def test_frame_without_signs_gives_empty_outputs(run_graph, size):
    outputs = run_graph(np.asarray(render_street([], size))[None])
    assert outputs["boxes"].shape == (0, 4)
    assert outputs["scores"].shape == outputs["class_indices"].shape == (0,)


@pytest.mark.parametrize("seed", range(3))
def test_crops_match_pillow(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (150, 170, 3), np.uint8)
    boxes = sample_boxes(rng, 12, side_range_px=(2, 150)).clip(0, 150)
    (crops,) = run_stage(lambda *inputs: [add_crops(*inputs, 40)], pixels[None], boxes)
    differences = crops - [resize_square(Frame(pixels).crop_sign(box), 40) for box in boxes]
    # Pillow may resize a tall crop's height first, which rounds differently but without a bias.
    assert np.abs(differences).max() <= 1
    assert abs(differences.mean()) < 0.02
    is_wide = [np.subtract(*Frame(pixels).crop_sign(box).size) >= 0 for box in boxes]
    assert any(is_wide)
    assert not differences[is_wide].any()


@pytest.mark.parametrize("shape", [(64, 32), (61, 35), (18, 79), (1, 2)])
def test_pyramid_level_matches_pillow(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)

    def build_level(level):
        return [graph_proposals._add_reduction(level, graph_proposals._add_padding(level))]

    ((reduced,),) = run_stage(build_level, pixels[None])
    expected = np.asarray(Image.fromarray(pixels).reduce(proposals.PYRAMID_FACTOR))
    np.testing.assert_array_equal(reduced[:-1, :-1], expected[:-1, :-1])
    np.testing.assert_allclose(reduced, expected, atol=1)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_nms_matches_numpy_with_tied_scores(seed):
    rng = np.random.default_rng(seed)
    boxes = sample_boxes(rng, 80)
    scores = rng.choice(np.float32([0.3, 0.5, 0.7, 0.9]), len(boxes))
    merged_boxes, merged_scores = run_stage(
        lambda *inputs: graph_proposals.add_weighted_nms(*inputs, 0.5), boxes, scores
    )
    expected = proposals._merge_overlapping_boxes(boxes, scores, 0.5)
    np.testing.assert_allclose(merged_boxes, expected.boxes, atol=1e-3)
    np.testing.assert_array_equal(merged_scores, expected.scores)


@pytest.mark.parametrize("seed", range(5))
def test_nested_suppression_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    boxes = sample_boxes(rng, 40)
    scores = rng.random(len(boxes), np.float32)
    probabilities = rng.dirichlet(np.ones(4), len(boxes)).astype(np.float32)
    (mask,) = run_stage(lambda *inputs: [add_keep_mask(*inputs, 0.2)], boxes, scores, probabilities)
    indices = np.flatnonzero(scores >= 0.2)
    scored = Detections(boxes, scores, probabilities).select_rows(indices)
    drop_mask = compute_nested_suppression_mask(scored)
    assert drop_mask.any()
    np.testing.assert_array_equal(np.flatnonzero(mask), indices[~drop_mask])


@pytest.mark.parametrize("plate_type", ["plate", None])
def test_plate_removal_matches_numpy(plate_type):
    rng = np.random.default_rng(0)
    matcher = PlateMatcher([SignClass("a", "A"), SignClass("b", "B", sign_type=plate_type)])
    # Columns of boxes with random gaps, overlaps and offsets.
    heights = rng.uniform(15, 45, (40, 5))
    tops = np.cumsum(heights + rng.uniform(-10, 25, heights.shape), axis=1) - heights
    lefts = 200 * np.arange(len(heights))[:, None] + rng.uniform(0, 20, heights.shape)
    rights = lefts + rng.uniform(25, 60, heights.shape)
    boxes = np.stack([lefts, tops, rights, tops + heights], 2).reshape(-1, 4).astype(np.float32)
    scores = rng.uniform(0.3, 1, len(boxes)).astype(np.float32)
    probabilities = rng.dirichlet(np.full(4, 0.3), len(boxes)).astype(np.float32)
    keep_mask = rng.random(len(boxes)) < 0.8
    (mask,) = run_stage(
        lambda *inputs: [add_plate_removal(*inputs, matcher.plate_indices)],
        boxes,
        scores,
        probabilities,
        keep_mask,
    )
    rows = Detections(boxes, scores, probabilities)
    expected = matcher.attach_plates(rows, rows, np.flatnonzero(keep_mask))
    assert len(expected.boxes) < keep_mask.sum() - 5
    np.testing.assert_array_equal(boxes[mask > 0], expected.boxes)


@pytest.mark.parametrize("trusts_abstention", [True, False])
def test_reconciliation_matches_numpy(trusts_abstention):
    rng = np.random.default_rng(0)
    classes = [
        *(SignClass(str(n), f"Speed limit {n}", speed_limit=n) for n in (30, 60, 80)),
        SignClass("zone", "Zone 30", speed_limit=30, sign_type="speed_zone"),
        SignClass("weight", "Weight limit", unit="t"),
        SignClass("height", "Height limit", unit="m"),
        SignClass("clearance", "Clearance", unit="ft"),
        SignClass("stop", "Stop"),
    ]
    reconciler = ValueReconciler(classes, 0.7, trusts_abstention)
    numbers = [(30, "speed"), (80, "speed"), (15, "speed"), (3.5, "t"), (3.8, "m"), (2, "km")]
    numbers += [(12.06, "ft"), (0, "unreadable")]
    one_hot = np.eye(10, dtype=np.float32)[[encode_number(*number) for number in numbers]]
    mixtures = rng.dirichlet(np.full(len(numbers), 0.03), 600).astype(np.float32)
    readings = np.tensordot(mixtures, one_hot, 1) + np.float32(1e-6)
    probabilities = rng.dirichlet(np.full(len(classes) + 2, 0.15), len(readings)).astype(np.float32)
    revised, values = run_stage(
        lambda *inputs: add_reconciliation(*inputs, reconciler),
        probabilities[:, :-2],
        probabilities[:, -1],
        readings,
    )
    expected, measurements = reconciler.reconcile_rows(probabilities, readings)
    np.testing.assert_allclose(revised, expected[:, :-2], atol=1e-4)

    meters_by_unit = {"m": 1, "ft": 0.3048}
    labeled_rows = np.flatnonzero(revised.max(axis=1) >= reconciler.threshold)
    assert len(measurements.keys() & set(labeled_rows)) > 30
    for row in labeled_rows:
        expected_value = np.nan
        class_unit = classes[revised[row].argmax()].unit
        if row in measurements and class_unit:
            value, unit, *_ = measurements[row]
            expected_value = value * meters_by_unit.get(unit, 1) / meters_by_unit.get(class_unit, 1)
        assert values[row] == pytest.approx(expected_value, abs=0.01, nan_ok=True)


@pytest.mark.parametrize("opset_version", [11, 18])
def test_wrapped_network_with_other_opset_is_exported(tmp_path, opset_version):
    nodes = [
        helper.make_node("GlobalAveragePool", ["images"], ["means"]),
        helper.make_node("Flatten", ["means"], ["logits"]),
    ]
    graph_input = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["count", 3, 8, 8])
    graph_output = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["count", 3])
    graph = helper.make_graph(nodes, "channels", [graph_input], [graph_output])
    opsets = [helper.make_opsetid("", opset_version)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "own.onnx")
    (tmp_path / "classes.csv").write_text("id,name\nr,Red\ng,Green\nb,Blue\n")
    model_path = signtree.wrap(
        tmp_path / "own.onnx",
        tmp_path / "classes.csv",
        tmp_path / "own.signtree",
        mean=(0, 0, 0),
        deviation=(0.1, 0.1, 0.1),
    )
    run_graph = create_runner(signtree.export(model_path, tmp_path / "all.onnx", pipeline=True))
    image = render_street([("keep-right", 100, 60, 60)], (240, 160))
    assert assert_graph_matches_detect(run_graph, signtree.load(model_path), image)


def test_command_applies_min_score(command, bundled, tmp_path):
    image = Image.open(STREET_IMAGE)
    scores = [detection.score for detection in bundled.detect(image)]
    min_score = (scores[0] + scores[-1]) / 2
    path = tmp_path / "strict.onnx"
    assert (
        command("export", "de", "--pipeline", "--min-score", min_score, "--out", path).status == 0
    )
    strict = assert_graph_matches_detect(create_runner(path), bundled, image, min_score=min_score)
    assert 0 < len(strict) < len(scores)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["de", "--min-score", 0.3], "applies only to a pipeline"),
        (["de", "--pipeline", "--min-score", 0], "min-score: is 0"),
        (["finder", "--pipeline"], "finder: is no classifier"),
        (["de", "--pipeline", "--finder", "gtsrb"], "gtsrb: is no finder"),
        ([Path(__file__).parents[1] / "fixtures/format-1.db", "--pipeline"], "is an inventory"),
    ],
)
def test_invalid_arguments_write_no_file(command, tmp_path, arguments, expected_message):
    result = command("export", *arguments, "--out", tmp_path / "graph.onnx")
    assert result.status == 1
    assert expected_message in result.err
    assert not list(tmp_path.iterdir())


def test_cpp_example_prints_same_signs_as_detect(graph_path, bundled, tmp_path):
    prefix = Path(os.environ.get("ONNXRUNTIME_PREFIX", "/usr"))
    header = next(prefix.glob("include/**/onnxruntime_cxx_api.h"), None)
    libraries = [*prefix.glob("lib*/libonnxruntime.so"), *prefix.glob("lib/*/libonnxruntime.so")]
    if not (header and libraries and shutil.which("c++")):
        pytest.skip("needs c++, and ONNX Runtime's headers and library in ONNXRUNTIME_PREFIX")
    program = tmp_path / "detect"
    flags = ["-std=c++17", "-Wall", "-Werror", "-isystem", header.parent]
    link_flags = [libraries[0], f"-Wl,-rpath,{libraries[0].parent}", "-Wl,--allow-shlib-undefined"]
    subprocess.run(["c++", *flags, EXAMPLES / "detect.cpp", *link_flags, "-o", program], check=True)

    def run_example(image_path):
        return subprocess.run([program, graph_path, image_path], capture_output=True, text=True)

    Image.open(STREET_IMAGE).save(tmp_path / "street.ppm")
    result = run_example(tmp_path / "street.ppm")
    assert (result.returncode, result.stderr) == (0, "")
    rows = [line.split(maxsplit=5) for line in result.stdout.splitlines()]
    detections = bundled.detect(STREET_IMAGE)
    assert len(rows) == len(detections) == 4
    numbers_by_name = {row[5]: list(map(float, row[:5])) for row in rows}
    for detection in detections:
        *box, score = numbers_by_name[detection.name]
        assert box == pytest.approx(detection.box, abs=1)
        assert score == pytest.approx(detection.score, abs=0.02)
    assert "not an 8-bit binary PPM" in run_example(SIGNS / "stop.png").stderr
