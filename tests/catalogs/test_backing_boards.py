import itertools
import shutil

import pytest
from factories import (
    TEMPLATES,
    load_example_template,
    render_backing_board,
    render_street,
    render_zone_board,
)

import signtree
from signtree.datasets.templates import read_template_images


def detect_labels(model, template):
    """Return the labels in images of `template` on a board, in several sizes and with two texts."""
    labels = []
    for width_px, text in itertools.product([40, 60, 100], ["Schule", "22-6 h"]):
        image = render_street([])
        image.paste(render_backing_board(template, text, width_px), (60, 90))
        labels += [sign.label for sign in model.detect(image) if sign.label]
    return labels


@pytest.mark.parametrize("number", ["276", "283", "274-50"])
def test_german_sign_on_board_is_not_taken_for_zone(bundled, real_data, number):
    (template,) = read_template_images([real_data / f"drawings/de/{number}.svg"])
    (expected,) = [sign.id for sign in bundled.classes if sign.code == f"DE:{number}"]
    labels = detect_labels(bundled, template)
    assert set(labels) == {expected}
    assert len(labels) >= 4


@pytest.mark.parametrize("command", ["catalog", "train"])
def test_own_catalog_tells_sign_on_board_from_zone(tmp_path, command):
    templates = shutil.copytree(TEMPLATES, tmp_path / "drawings")
    render_zone_board(200).save(templates / "zone.png")
    output_path = tmp_path / "m.signtree"
    if command == "catalog":
        signtree.catalog(templates, output_path)
    else:
        signtree.train(None, output_path, drawings=templates, epochs=0)
    model = signtree.load(output_path)
    assert set(detect_labels(model, load_example_template("speed-limit-50"))) == {"speed-limit-50"}
    image = render_street([])
    image.paste(render_zone_board(70), (60, 90))
    assert [sign.label for sign in model.detect(image)] == ["zone"]
