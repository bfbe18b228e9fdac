"""Everything that version 0.1.0 exposed is still there. Additions are allowed."""

import json

import numpy as np
import pytest
from compatibility.snapshots import (
    DRIVE_VIDEO,
    RELEASED,
    SNAPSHOT_FUNCTIONS,
    STOP_IMAGE,
    STREET_IMAGE,
)

import signtree

# INT8 kernels and JPEG or H.264 decoders round differently between CPUs.
PREDICTION_TOLERANCES = {"confidence": 0.03, "score": 0.03, "top": 0.03, "box": 1.5}
VIDEO_TOLERANCES = {"frame": 2, "sightings": 2, "time": 0.14, "first_time": 0.14, "last_time": 0.14}
TOLERANCES = {"predictions": PREDICTION_TOLERANCES | VIDEO_TOLERANCES}


def assert_compatible(actual, expected, tolerances, path=()):
    """Assert that `actual` equals `expected`, apart from added keys and added names in a list."""
    location = " > ".join(map(str, path))
    if isinstance(expected, dict):
        assert not expected.keys() - actual.keys(), f"{location}: missing keys"
        for key, value in expected.items():
            assert_compatible(actual[key], value, tolerances, (*path, key))
    elif isinstance(expected, list) and path[-1] == "positional":
        assert actual[: len(expected)] == expected, location
    elif isinstance(expected, list) and all(isinstance(item, str) for item in expected):
        assert [name for name in actual if name in expected] == expected, location
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_compatible(actual[index], value, tolerances, (*path, index))
    elif isinstance(expected, int | float) and not isinstance(expected, bool):
        tolerance = next((tolerances[key] for key in path if key in tolerances), 1e-9)
        assert actual == pytest.approx(expected, abs=tolerance), location
    else:
        assert actual == expected, location


def read_snapshot(name):
    return json.loads((RELEASED / f"{name}.json").read_text())


@pytest.mark.parametrize("name", SNAPSHOT_FUNCTIONS)
def test_interface_is_compatible_with_release(name, tmp_path):
    actual = SNAPSHOT_FUNCTIONS[name](tmp_path)
    expected = read_snapshot(name)
    # Without a model, `survey` now takes that of the footage's country, which is `de` in Germany.
    if name == "api":
        expected["survey"]["defaults"]["model"] = None
    if name == "commands":
        del expected["survey"]["options"]["--model"]["default"]
    assert_compatible(actual, expected, TOLERANCES.get(name, {}))


@pytest.mark.parametrize(
    "changes",
    [
        {"fields": ["a"]},
        {"fields": ["b", "a"]},
        {"positional": ["new", "a"]},
        {"code": "DE:206"},
        {"score": 0.8},
        {"rows": []},
        {"rows": [{"renamed": 1}]},
    ],
)
def test_comparison_rejects_breaking_change(changes):
    expected = {
        "fields": ["a", "b"],
        "positional": ["a"],
        "code": "DE:205",
        "score": 0.9,
        "rows": [{"id": 1}],
    }
    additions = {"fields": ["a", "new", "b"], "positional": ["a", "new"], "score": 0.91, "new": 1}
    assert_compatible(expected | additions, expected, PREDICTION_TOLERANCES)
    with pytest.raises(AssertionError):
        assert_compatible(expected | changes, expected, PREDICTION_TOLERANCES)


def test_default_model_gives_released_labels():
    for expected in read_snapshot("predictions")["classify de"]:
        (prediction,) = signtree.load().classify(STOP_IMAGE.with_name(expected["path"]))
        assert (prediction.label, prediction.group) == (expected["label"], expected["group"])


def test_bundled_gtsrb_gives_released_predictions():
    model = signtree.load("gtsrb")
    for expected in read_snapshot("predictions")["classify gtsrb"]:
        (prediction,) = model.classify(STOP_IMAGE.with_name(expected["path"]))
        keys = ["label", "group", "rejection", "confidence", "speed_limit"]
        # The best guess for an outlier has a probability near 0, and differs between weights.
        keys += ["best_guess", "name", "code"] if expected["label"] else []
        assert_compatible(
            vars(prediction), {key: expected[key] for key in keys}, PREDICTION_TOLERANCES
        )


def test_default_models_detect_released_signs():
    expected_boxes = {
        row["label"]: row["box"] for row in read_snapshot("predictions")["detect image"]
    }
    detections = signtree.load().detect(STREET_IMAGE)
    assert sorted(detection.label for detection in detections) == sorted(expected_boxes)
    for detection in detections:
        assert detection.box == pytest.approx(expected_boxes[detection.label], abs=4)


def test_default_video_search_gives_released_records():
    expected_labels = [row["label"] for row in read_snapshot("predictions")["detect video"]]
    labels = [record.label for found in signtree.detect(DRIVE_VIDEO) for record in found.signs]
    assert sorted(labels) == sorted(expected_labels)


def test_classifier_classes_follow_probability_columns():
    model = signtree.load()
    (probabilities,) = model.probabilities(STOP_IMAGE)
    assert len(model.classes) == len(probabilities)
    assert model.classes[probabilities.argmax()].code == "DE:206"


def test_error_exposes_source_problem_and_remedy():
    errors = []
    signtree.load().classify(["absent.png"], on_error=errors.append)
    (error,) = errors
    assert error.source == "absent.png"
    assert error.problem in str(error)
    assert error.remedy in str(error)


def test_video_record_exposes_crop_and_trail():
    records = [record for found in signtree.detect(DRIVE_VIDEO) for record in found.signs]
    assert len(records) == 4
    for record in records:
        assert record.crop.dtype == np.uint8
        assert record.crop.shape[2] == 3
        assert np.shape(record.trail) == (record.sightings, 5)


def test_explanation_exposes_prediction_stages_and_activation():
    explanation = signtree.explain(STOP_IMAGE)
    assert explanation.prediction.verdict == "Stop"
    assert explanation.activation.ndim == 2
    assert all(stage.title for stage in explanation.stages)
    assert "Stop" in [stage.top[0][0] for stage in explanation.stages]


def test_manifest_attributes_match_stored_keys():
    manifest = signtree.info("gtsrb")
    assert (manifest.format_version, manifest.task, len(manifest.classes)) == (1, "classify", 43)
    assert isinstance(manifest.tree[0], signtree.Group)
    assert manifest.precision in [graph.precision for graph in manifest.graphs]
    assert 0.5 <= manifest.calibration.threshold <= 0.7
    assert manifest.training.recipe["network"]["size"] == manifest.graphs[0].input_size
    assert manifest.metrics.graphs["int8"].validation_accuracy > 0.9
    assert "weights.safetensors" in manifest.sha256
