import shutil

import pytest
from factories import TEMPLATES
from PIL import Image

import signtree
from signtree.datasets.source import read_dataset


def read_png_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.png")}


def test_dataset_is_correctly_labeled_and_independent_of_threads(tmp_path, command):
    arguments = ["synthesize", TEMPLATES, "--per-class", 20, "--size", 36, "--out"]
    (tmp_path / "b").mkdir()
    assert command(*arguments, tmp_path / "a").status == 0
    assert command(*arguments, tmp_path / "b", "--threads", 1).status == 0
    assert read_png_files(tmp_path / "a") == read_png_files(tmp_path / "b")
    training_set = read_dataset(tmp_path / "a", "train")
    validation_set = read_dataset(tmp_path / "a", "validation")
    assert (len(training_set), len(validation_set), training_set.warnings) == (120, 12, ())
    assert training_set.classes[-1].speed_limit == 50
    contact_sheet_path = tmp_path / "a/contact-sheet.png"
    with Image.open(training_set.paths[0]) as image, Image.open(contact_sheet_path):
        assert image.size == (36, 36)
    assert signtree.evaluate(tmp_path / "a/train", "gtsrb").accuracy > 0.8


def test_nonempty_output_directory_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "existing.txt").write_text("existing")
    with pytest.raises(signtree.SigntreeError, match="already exists"):
        signtree.synthesize(TEMPLATES, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["existing.txt"]


def test_invalid_template_leaves_no_output(tmp_path, command):
    shutil.copytree(TEMPLATES, tmp_path / "drawings")
    (tmp_path / "drawings/empty.svg").touch()
    result = command("synthesize", tmp_path / "drawings", "--out", tmp_path / "out")
    assert result.status == 1
    assert "empty.svg" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["drawings"]


def test_class_name_cannot_escape_output_directory(tmp_path):
    (tmp_path / "drawings").mkdir()
    shutil.copy(TEMPLATES / "no-entry.svg", tmp_path / "drawings/ ...svg")
    with pytest.raises(signtree.SigntreeError, match="has no name"):
        signtree.synthesize(tmp_path / "drawings", tmp_path / "out")
