import tracemalloc

import numpy as np
import pytest
import torch

import signtree
from signtree import SigntreeError
from signtree.core import buffers
from signtree.models.archive import WEIGHTS_MEMBER
from signtree.training import tasks
from signtree.training.classifier import calibration, run
from signtree.training.networks import build_network
from signtree.training.recipes.schema import NetworkConfig


def test_memory_mapped_photos_give_identical_weights_and_leave_no_file(
    toy_data, quick_recipe, toy_model, tmp_path, monkeypatch
):
    mapped_shapes = []
    original_memmap = np.memmap

    def record_memmap(*args, **kwargs):
        mapped_shapes.append(kwargs["shape"])
        return original_memmap(*args, **kwargs)

    monkeypatch.setattr(buffers, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(np, "memmap", record_memmap)
    trained = signtree.train(toy_data, tmp_path / "m.signtree", recipe=quick_recipe, device="cpu")
    assert [shape[0] for shape in mapped_shapes] == [48]
    expected_hash = signtree.info(toy_model).sha256[WEIGHTS_MEMBER]
    assert signtree.info(trained.path).sha256[WEIGHTS_MEMBER] == expected_hash
    assert list(tmp_path.iterdir()) == [trained.path]


def test_buffer_larger_than_free_disk_space_is_rejected(tmp_path):
    with pytest.raises(SigntreeError, match="Free some space"):
        buffers.allocate_buffer((10**12, 56, 56, 3), tmp_path / "new/m.signtree")


@pytest.mark.parametrize("keep_fraction", [0, 0.1, 0.9, 1])
def test_compact_rows_matches_boolean_indexing(keep_fraction):
    rng = np.random.default_rng(0)
    rows = rng.integers(256, size=(3000, 2), dtype=np.uint8)
    keep_mask = rng.random(3000) < keep_fraction
    expected = rows[keep_mask]
    np.testing.assert_array_equal(buffers.compact_rows(rows, keep_mask), expected)


def measure_calibration_peak_bytes(class_count):
    """Calibrate and predict on 8 crops per class, as a run without validation photos does."""
    rng = np.random.default_rng(0)
    crops = rng.integers(256, size=(8 * class_count, 16, 16, 3), dtype=np.uint8)
    labels = np.arange(len(crops)) % class_count
    network = build_network(NetworkConfig(16, ((4, 2),)), class_count)
    tracemalloc.start()
    try:
        calibrated = calibration.TemperatureScaledNetwork.fit_to_labels(network, crops, labels)
        calibration.predict_top_class(calibrated, crops)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_calibration_memory_is_linear_in_class_count(monkeypatch):
    monkeypatch.setattr(calibration, "_MAX_TEMPERATURE_LOGITS", 1)
    # Quadratic growth would give a factor of 16.
    assert measure_calibration_peak_bytes(1024) < 5 * measure_calibration_peak_bytes(256)


def test_chunked_prediction_matches_single_batch():
    probabilities = torch.rand(2500, 7, generator=torch.Generator().manual_seed(0)).numpy()
    predictions, confidences = calibration.predict_top_class(lambda rows: rows, probabilities, 5)
    np.testing.assert_array_equal(predictions, probabilities[:, :5].argmax(axis=1))
    np.testing.assert_array_equal(confidences, probabilities[:, :5].max(axis=1))


def test_classes_beyond_clustering_limit_form_one_group(
    toy_data, quick_recipe, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(run, "MAX_CLUSTERED_CLASSES", 3)
    monkeypatch.setattr(tasks, "MAX_CLUSTERED_CLASSES", 3)
    output_path = tmp_path / "m.signtree"
    with pytest.raises(SigntreeError, match="at most 3 classes, not 4"):
        signtree.train(toy_data, output_path, recipe=quick_recipe, hierarchy="auto")
    trained = signtree.train(toy_data, output_path, recipe=quick_recipe, epochs=0.1)
    assert [group.classes for group in trained.manifest.tree] == [("0", "1", "2", "10")]
    assert "All 4 classes form one group" in caplog.text
