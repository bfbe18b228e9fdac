import numpy as np
import pytest
from factories import CATALOG_FIXTURE, EXAMPLES, SIGNS, TEMPLATES, render_photo
from PIL import Image, ImageDraw, ImageOps

import signtree
from signtree import SigntreeError


def write_photos(directory, name):
    rng = np.random.default_rng(0)
    for index in range(3):
        render_photo(name, rng).save(directory / f"{index}.jpg")
    return directory


@pytest.mark.parametrize("source", ["template", "photos"])
def test_added_class_is_predicted_and_old_labels_are_preserved(tmp_path, source):
    images = EXAMPLES / "parking.svg" if source == "template" else write_photos(tmp_path, "parking")
    options = {"model": CATALOG_FIXTURE, "sign_type": "parking"}
    added = signtree.add_sign(images, "p", tmp_path / "m.signtree", **options)
    assert added.synthetic_recall > 0.9
    model = signtree.load(added.path)
    assert model.classes[-1].sign_type == "parking"
    expected = [
        "p" if "parking" in prediction.path else prediction.label or prediction.rejection
        for prediction in signtree.load(CATALOG_FIXTURE).classify(SIGNS)
    ]
    assert [each.label or each.rejection for each in model.classify(SIGNS)] == expected


def test_added_class_replaces_its_unknown_sign_prototype(tmp_path):
    added = signtree.add_sign(
        SIGNS / "stop.png", "s", tmp_path / "m.signtree", model=CATALOG_FIXTURE
    )
    (prediction,) = signtree.load(added.path).classify(SIGNS / "stop.png")
    assert prediction.label == "s"
    assert prediction.confidence > 0.9


@pytest.mark.parametrize("source", ["template", "photos"])
def test_duplicate_of_known_class_is_rejected(tmp_path, source):
    images = (
        TEMPLATES / "no-entry.svg" if source == "template" else write_photos(tmp_path, "no-entry")
    )
    with pytest.raises(SigntreeError, match="cannot be told from class no-entry"):
        signtree.add_sign(images, "twin", tmp_path / "m.signtree", model=CATALOG_FIXTURE)
    assert not (tmp_path / "m.signtree").exists()


@pytest.mark.parametrize("options", [{"sign_type": "park"}, {"speed_limit": 30, "unit": "t"}])
def test_unknown_sign_type_or_unit_is_rejected(tmp_path, options):
    with pytest.raises(SigntreeError, match="Use one of"):
        signtree.add_sign(EXAMPLES / "parking.svg", "p", tmp_path / "m.signtree", **options)


def test_added_class_keeps_unknown_sign_prototypes_of_other_signs(tmp_path):
    logo = Image.new("RGB", (200, 200), "purple")
    ImageDraw.Draw(logo).regular_polygon((100, 100, 70), 5, fill="yellow")
    ImageOps.expand(logo, 10, "white").save(tmp_path / "logo.png")
    added = signtree.add_sign(tmp_path / "logo.png", "logo", tmp_path / "m.signtree", model="world")
    old_count, new_count = (
        signtree.info(model).prototypes.counts[-1] for model in ("world", added.path)
    )
    assert old_count > 300
    assert new_count >= old_count - 3
