from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from factories import write_image_folder

import signtree
from signtree import SignClass, SigntreeError
from signtree.datasets.dataset import Dataset, Sample
from signtree.evaluation.breakdowns import compute_wilson_interval
from signtree.evaluation.calibration import choose_threshold, fit_temperature, log_softmax
from signtree.evaluation.class_mapping import UNKNOWN
from signtree.evaluation.classification import Confusion, score_classification
from signtree.evaluation.predictions import DatasetPredictions
from signtree.geometry.crop_filter import CropFilter


def test_classification_scores_match_worked_example():
    probabilities = np.array(
        [[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.0, 1.0], [0.8, 0.0], [0.1, 0.1]]
    )
    labels = np.array([0, 0, 0, 1, UNKNOWN, UNKNOWN])
    dataset = Dataset.from_samples(Path(), [Sample(f"{index}.png", "a") for index in range(6)])
    predictions = DatasetPredictions(
        dataset, np.ones(6, dtype=bool), np.ones((6, 2)), [labels], [probabilities], ()
    )
    classes = [SignClass("a", "A"), SignClass("b", "B")]
    result = score_classification(
        predictions, SimpleNamespace(classes=classes, threshold=0.7, crop_filter=CropFilter())
    )
    assert (result.images, result.accuracy, result.coverage) == (4, 0.75, 0.75)
    assert (result.labelled_accuracy, result.unknown_images, result.unknown_labelled) == (1, 2, 0.5)
    assert [(score.precision, score.recall) for score in result.classes] == [(1, 2 / 3), (0.5, 1)]
    assert result.confusions == (Confusion("a", "b", 1),)
    assert result.calibration_error == pytest.approx((2 * 0.1 + 0.6) / 4)
    assert [(error.path, error.confidence, error.labelled) for error in result.mistakes] == [
        ("2.png", 0.6, False)
    ]
    assert [
        (confidence_bin.images, confidence_bin.accuracy) for confidence_bin in result.reliability
    ] == [(1, 0), (2, 1), (1, 1)]
    assert [(point.coverage, point.risk) for point in result.risk_coverage] == [
        (0.75, 0),
        (1, 0.25),
    ]


def test_wilson_interval_matches_known_values():
    assert compute_wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert compute_wilson_interval(20, 20) == pytest.approx((0.8389, 1), abs=1e-4)


@pytest.mark.parametrize("temperature", [0.5, 1, 2.5])
def test_fit_temperature_recovers_known_value(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 6))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.08)


def test_fit_temperature_limits_confidence_without_errors():
    labels = np.arange(20) % 2
    logits = 4.0 * np.eye(2)[labels]
    confidences = np.exp(log_softmax(logits / fit_temperature(logits, labels))).max(axis=1)
    assert 0.9 < confidences.max() < 0.99


def test_choose_threshold_reaches_coverage():
    assert choose_threshold(np.linspace(0.5, 1, 101), 0.75) == pytest.approx(0.625)


def test_classes_match_by_id_when_test_set_lacks_some(toy_model, tmp_path):
    data = write_image_folder(tmp_path, {"00010": "give-way", "2": "stop"}, seed=5)
    result = signtree.evaluate(data, toy_model)
    assert [(score.id, score.recall) for score in result.classes] == [("2", 1), ("10", 1)]


def test_codes_take_precedence_over_ids(tmp_path):
    write_image_folder(tmp_path, {"13": "stop", "14": "give-way", "1": "parking"}, signs=2)
    (tmp_path / "classes.csv").write_text("id,code\n13,DE:206\n14,de:205\n1,DE:314\n")
    for model, counts in {"gtsrb": (8, 1, 4), "de": (12, 1, 0)}.items():
        result = signtree.evaluate(tmp_path, model)
        assert (result.images, result.accuracy, result.unknown_images) == counts


def test_unmatched_ids_require_class_map(tmp_path):
    classes = {"21": "stop", "19": "give-way", "45": "parking", "61": "sky"}
    data = write_image_folder(tmp_path / "data", classes, signs=2)
    with pytest.raises(SigntreeError, match=r"45, 61\. .*--class-map"):
        signtree.evaluate(data)
    (tmp_path / "map.csv").write_text("data,model\n00021,14\n19,DE:205\n45,\n")
    result = signtree.evaluate(data, "gtsrb", class_map=tmp_path / "map.csv")
    assert (result.images, result.accuracy) == (8, 1)
    assert (result.unknown_images, result.unknown_labelled) == (4, 0)


def test_unreadable_image_does_not_shift_labels(toy_model, tmp_path):
    data = write_image_folder(tmp_path, signs=1)
    (data / "0" / "0.png").touch()
    result = signtree.evaluate(data, toy_model)
    assert (result.images, result.accuracy) == (8, 1)
    assert ["0.png: is empty" in failure for failure in result.failures] == [True]


def test_coincidentally_equal_ids_require_class_map(tmp_path):
    classes = {"0": "stop", "1": "give-way", "17": "no-entry"}
    data = write_image_folder(tmp_path / "data", classes, signs=1)
    with pytest.raises(SigntreeError, match=r"0 is 'Speed limit 20 km/h' .*'Stop'.*--class-map"):
        signtree.evaluate(data)
    with pytest.raises(SigntreeError, match="--class-map"):
        signtree.compare("de", "gtsrb", data)
    (tmp_path / "map.csv").write_text("data,model\n0,0\n1,1\n17,17\n")
    assert signtree.evaluate(data, class_map=tmp_path / "map.csv").accuracy == 1 / 3


def test_matching_ids_tolerate_one_misclassified_class(tmp_path):
    write_image_folder(tmp_path, {"14": "stop", "13": "give-way", "1": "no-entry"}, signs=1)
    assert signtree.evaluate(tmp_path).accuracy == 2 / 3
