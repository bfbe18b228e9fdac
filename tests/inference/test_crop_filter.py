import json

import numpy as np
import pytest
from factories import load_example_sign, write_image_folder

import signtree
from signtree.geometry.crop_filter import fit_aspect_range

SIZES = {"square": (40, 40), "tall": (30, 60), "tiny": (14, 14), "at_minimum": (15, 14)}


@pytest.mark.parametrize(
    ("name", "rejections"),
    [
        ("shape", [None, "odd_shape", None, None]),
        ("size", [None, None, "too_small", None]),
        ("both", [None, "odd_shape", "too_small", None]),
    ],
)
def test_filter_withholds_label_and_keeps_best_guess(name, rejections):
    crops = [load_example_sign("keep-right").resize(size) for size in SIZES.values()]
    results = signtree.load(filter=name).classify(crops)
    assert [result.rejection for result in results] == rejections
    assert [result.label for result in results] == [
        None if rejection else "38" for rejection in rejections
    ]
    assert {result.best_guess for result in results} == {"38"}


def test_aspect_range_is_tukey_fences_with_minimum_width():
    widths = np.array([80.0, 90, 100, 110, 120])
    assert fit_aspect_range(np.stack([widths, np.full(5, 100)], axis=1)) == pytest.approx(
        (0.6, 1.4)
    )
    assert fit_aspect_range(np.full((9, 2), 32.0)) == pytest.approx((0.94, 1.06))


def test_evaluate_reports_coverage_and_accuracy_per_filter(command, tmp_path):
    (tmp_path / "38").mkdir()
    for name, size in SIZES.items():
        load_example_sign("stop" if name == "tall" else "keep-right").resize(size).save(
            tmp_path / f"38/{name}.png"
        )
    result = json.loads(command("evaluate", tmp_path, "--filter", "both", "--json").out)
    assert (result["accuracy"], result["coverage"], result["labelled_accuracy"]) == (0.75, 0.5, 1)
    assert [tuple(row.values()) for row in result["filters"]] == [
        ("none", 1, 0.75),
        ("shape", 0.75, 1),
        ("size", 0.75, 2 / 3),
        ("both", 0.5, 1),
    ]
    assert [(row["smallest"], row["images"], row["accuracy"]) for row in result["by_size"]] == [
        (0, 1, 1),
        (15, 1, 1),
        (32, 1, 1),
        (48, 1, 0),
    ]
    assert [(mistake["path"][-8:], mistake["guessed"]) for mistake in result["mistakes"]] == [
        ("tall.png", "14")
    ]


def test_training_excludes_filtered_crops_and_stores_aspect_range(quick_recipe, tmp_path):
    data = write_image_folder(tmp_path / "data")
    for name in ("tall", "tiny"):
        load_example_sign("stop").resize(SIZES[name]).save(data / "2" / f"{name}.png")
    out = tmp_path / "m.signtree"
    manifest = signtree.train(data, out, recipe=quick_recipe, epochs=0.1, filter="both").manifest
    counts = manifest.training.data
    assert (counts["filtered_images"], counts["training_images"] + counts["validation_images"]) == (
        2,
        48,
    )
    assert manifest.calibration.aspects == pytest.approx((0.94, 1.06))
    with pytest.raises(signtree.SigntreeError, match="passes the filter"):
        signtree.train(data, out, recipe=quick_recipe, filter="size", min_side=99, overwrite=True)
