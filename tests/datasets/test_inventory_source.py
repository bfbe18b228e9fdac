import shutil
import tempfile

import numpy as np
import pytest

import signtree
from signtree.datasets.exclusions import Exclusion, read_exclusion_mask, write_exclusions
from signtree.datasets.source import read_dataset


@pytest.fixture
def reviewed_path(surveyed, tmp_path):
    """An inventory with two confirmed signs, and one relabelled as a class that it is not."""
    path = tmp_path / "signs.db"
    shutil.copy(surveyed, path)
    with signtree.Inventory(path) as inventory:
        for sign in inventory:
            if sign.code == "DE:267":
                inventory.confirm(sign.id)
            elif sign.code == "DE:205":
                inventory.relabel(sign.id, "DE:206")
    return path


def test_inventory_crops_are_read_without_temporary_files(reviewed_path, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    dataset = read_dataset(reviewed_path)
    assert [sign_class.code for sign_class in dataset.classes] == ["DE:206", "DE:267"]
    assert dataset.track_ids.tolist() == [0, 1, 2]
    predictions = signtree.load().classify(map(dataset.read_image, dataset.paths))
    assert [prediction.code for prediction in predictions] == ["DE:205", "DE:267", "DE:267"]


def test_reports_embed_inventory_crops(reviewed_path, tmp_path):
    assert signtree.evaluate(reviewed_path, report=tmp_path / "e.html").accuracy == 2 / 3
    signtree.audit(reviewed_path, labels=False, report=tmp_path / "a.html")
    assert (tmp_path / "e.html").read_text().count("data:image/webp") == 1
    assert (tmp_path / "a.html").read_text().count("data:image/webp") >= 3


@pytest.mark.parametrize("format_name", ["folders", "coco", "yolo"])
def test_convert_writes_inventory_crops(reviewed_path, tmp_path, format_name):
    assert signtree.convert(reviewed_path, tmp_path / "out", format_name).signs == 3
    source = read_dataset(reviewed_path)
    converted = read_dataset(tmp_path / "out")
    assert converted.classes == source.classes
    for source_path, path in zip(source.paths, converted.paths, strict=True):
        assert np.array_equal(converted.read_image(path), source.read_image(source_path))


def test_exclusion_list_names_inventory_crops(reviewed_path, tmp_path):
    dataset = read_dataset(reviewed_path)
    list_path = tmp_path / "list.csv"
    write_exclusions(list_path, [Exclusion(dataset.paths[2], None, "duplicate")], reviewed_path)
    assert read_exclusion_mask(dataset, list_path, reviewed_path).tolist() == [False, False, True]
