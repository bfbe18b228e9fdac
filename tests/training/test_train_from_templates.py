import shutil

import numpy as np
import pytest
from factories import TEMPLATES, load_example_sign, render_photo, write_image_folder
from msgspec import structs

import signtree
from signtree.training.classifier.batches import BatchGenerator, ClassifierTrainingData
from signtree.training.engine.devices import CPU
from signtree.training.recipes.loader import load_recipe
from signtree.training.recipes.schema import BatchMixConfig

TEMPLATE_NAMES = sorted(path.stem for path in TEMPLATES.glob("*.svg"))


def test_template_only_model_classifies_photos(drawn_model):
    classifier = signtree.load(drawn_model)
    predictions = classifier.classify(map(load_example_sign, TEMPLATE_NAMES))
    assert [prediction.best_guess for prediction in predictions] == TEMPLATE_NAMES
    assert (predictions[-1].code, predictions[-1].speed_limit) == ("DE:274-50", 50)
    assert predictions[0].local_name == "Vorfahrt gewähren"
    assert classifier.classify(load_example_sign("sky"))[0].label is None


def test_synthetic_accuracy_is_not_reported_as_validation_accuracy(drawn_model, command):
    metrics = signtree.info(drawn_model).metrics.graphs["float"]
    assert metrics.validation_accuracy is None
    assert metrics.synthetic_accuracy > 0.6
    assert "synthetic signs only" in command("info", drawn_model).out


def test_hierarchical_model_learns_template_and_photo_classes(quick_recipe, tmp_path):
    photo_classes = {name: name for name in ("keep-left", "stop")}
    photo_directory = write_image_folder(tmp_path / "photos", photo_classes)
    other_names = ", ".join(name for name in TEMPLATE_NAMES if "keep" not in name)
    tree_path = tmp_path / "tree.yaml"
    tree_path.write_text(
        "groups:\n"
        "- {name: blue, classes: [keep-left, keep-right]}\n"
        f"- {{name: other, classes: [stop, {other_names}]}}"
    )
    options = {"drawings": TEMPLATES, "hierarchy": tree_path, "recipe": quick_recipe, "epochs": 6}
    trained = signtree.train(photo_directory, tmp_path / "m.signtree", **options)
    rng = np.random.default_rng(5)
    names = [*TEMPLATE_NAMES, "stop"]
    predictions = signtree.load(trained.path).classify(render_photo(name, rng) for name in names)
    assert [prediction.best_guess for prediction in predictions] == names
    assert trained.manifest.training.data["classes_without_photos"] == 5


def test_templates_balance_classes_with_few_photos():
    rgba_images = np.zeros((120, 24, 24, 4), np.uint8)
    rgb_images = rgba_images[..., :3]
    data = ClassifierTrainingData(
        class_count=3,
        photos=rgb_images,
        boxes=np.tile(np.float32([0, 0, 1, 1]), (120, 1)),
        labels=np.repeat([0, 1], [90, 30]),
        templates=rgba_images[:3],
        template_labels=np.arange(3),
        non_signs=rgb_images,
        unknown_templates=rgba_images[:0],
        hard_negatives=rgba_images[:0],
        backgrounds=rgb_images,
    )
    mix = BatchMixConfig(balance=0, focus=1, drawings=0.46, top_up=1, non_signs=0, unknown_signs=0)
    recipe = structs.replace(load_recipe("fast"), mix=mix, batch_size=128)
    batch = BatchGenerator(data, recipe, seed=0, device=CPU)(step=0, size_px=16)
    assert np.bincount(batch.labels) == pytest.approx([128 / 3] * 3, abs=2)
    # The logit adjustment applies only to photos, and only to the class without photos.
    _, photo_indices = batch.origins[0]
    expected = [[index, 2] for index in range(len(photo_indices))]
    assert batch.logit_offsets.nonzero().tolist() == expected


def test_duplicate_template_is_reported_before_training(toy_data, tmp_path, command):
    template_directory = shutil.copytree(TEMPLATES, tmp_path / "drawings")
    shutil.copy(TEMPLATES / "no-entry.svg", template_directory / "duplicate.svg")
    output_path = tmp_path / "m.signtree"
    result = command("train", toy_data, "--drawings", template_directory, "--out", output_path)
    assert result.status == 1
    assert "duplicate.svg" in result.err
    assert "Training" not in result.err


def test_train_without_data_is_usage_error(tmp_path, command):
    assert command("train", "--out", tmp_path / "m.signtree").status == 2
