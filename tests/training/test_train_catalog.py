import shutil

import numpy as np
import pytest
from factories import (
    CATALOG_FIXTURE,
    CLASSES,
    SIGNS,
    TEMPLATES,
    load_example_sign,
    render_photo,
    write_image_folder,
)

import signtree
from signtree import SignClass, SigntreeError
from signtree.catalogs.vectors import normalize_rows
from signtree.models.archive import WEIGHTS_MEMBER, read_model
from signtree.models.prototypes import Prototypes, read_prototypes
from signtree.training.catalog.base_model import inherit_classes
from signtree.training.catalog.prototype_learning import learn_prototypes
from signtree.training.catalog.samples import EmbeddedSamples
from signtree.training.request import choose_default_recipe


def has_fixture_weights(manifest):
    return manifest.sha256[WEIGHTS_MEMBER] == signtree.info(CATALOG_FIXTURE).sha256[WEIGHTS_MEMBER]


def test_separable_classes_leave_encoder_frozen_and_reject_given_non_signs(toy_data, tmp_path):
    non_signs = write_image_folder(tmp_path / "non-signs", {"a": "priority-road"})
    options = {"init": CATALOG_FIXTURE, "non_signs": non_signs, "report": tmp_path / "r.html"}
    trained = signtree.train(toy_data, tmp_path / "m.signtree", threads=1, **options)
    assert has_fixture_weights(trained.manifest)
    assert trained.validation.accuracy == 1
    images = map(load_example_sign, [*CLASSES.values(), "priority-road"])
    assert [each.label for each in signtree.load(trained.path).classify(images)] == [*CLASSES, None]


def test_classes_that_encoder_confuses_are_separated_by_fine_tuning(tmp_path):
    rng = np.random.default_rng(0)
    data = tmp_path / "data"
    for class_id in ("plain", "marked"):
        (data / class_id).mkdir(parents=True)
        for index, path in enumerate(sorted(SIGNS.iterdir()) * 6):
            image = render_photo(path.stem, rng).resize((48, 48))
            if class_id == "marked":
                image.paste("lime", (20, 20, 28, 28))
            image.save(data / class_id / f"{index:05d}_00000.png")
    options = {"init": CATALOG_FIXTURE, "threads": 1}
    frozen = signtree.train(data, tmp_path / "frozen.signtree", epochs=0, **options)
    tuned = signtree.train(data, tmp_path / "tuned.signtree", **options)
    assert has_fixture_weights(frozen.manifest)
    assert not has_fixture_weights(tuned.manifest)
    accuracies = [signtree.evaluate(data, run.path).accuracy for run in (frozen, tuned)]
    assert accuracies[0] < accuracies[1]
    assert accuracies[1] > 0.95
    assert not list(tmp_path.glob("*.checkpoint"))


def test_kept_classes_keep_their_order_and_prototypes(tmp_path):
    data = write_image_folder(tmp_path / "data", {"no-entry": "no-entry", "p": "parking"})
    options = {"init": CATALOG_FIXTURE, "keep_classes": True, "threads": 1}
    trained = signtree.train(data, tmp_path / "m.signtree", **options)
    base = read_model(CATALOG_FIXTURE)
    assert trained.manifest.classes == (*base.manifest.classes, SignClass("p", "p"))
    old, new = read_prototypes(base), read_prototypes(read_model(trained.path))
    assert np.allclose(new.vectors[new.labels < 3], old.vectors[old.labels < 3], atol=1e-3)
    expected = [
        "p" if "parking" in prediction.path else prediction.label
        for prediction in signtree.load(CATALOG_FIXTURE).classify(SIGNS)
    ]
    assert [each.label for each in signtree.load(trained.path).classify(SIGNS)] == expected


def test_learned_prototype_does_not_attract_photos_of_similar_inherited_class():
    rng = np.random.default_rng(0)
    shape, digit, camera = np.eye(128, dtype=np.float32)[:3]
    templates = np.stack([shape + 0.25 * digit, shape - 0.25 * digit])
    labels = np.repeat([0, 1], 200)
    noise = rng.normal(scale=0.02, size=(400, 128)).astype(np.float32)
    embeddings = 30 * (templates[labels] + 0.7 * camera + noise)
    photos = EmbeddedSamples(embeddings, np.zeros((400, 2), np.float32), labels)
    vectors = normalize_rows(np.vstack([templates, embeddings[:200].mean(axis=0)]))
    initial = Prototypes(vectors, np.array([0, 1, 0]), class_count=2)
    learned, _ = learn_prototypes(initial, photos[:200], np.array([0, 2, 3]), seed=0)
    assert photos.compute_error_rate(initial) > 0.4
    assert photos.compute_error_rate(learned) < 0.02


def test_learning_keeps_length_of_inherited_prototype():
    vectors = np.eye(128, dtype=np.float32)[:3] * np.float32([[1], [1], [0.99]])
    samples = EmbeddedSamples(30 * vectors[:2], np.zeros((2, 2), np.float32), np.arange(2))
    initial = Prototypes(vectors, np.array([0, 1, 3]), class_count=2)
    learned, _ = learn_prototypes(initial, samples, np.arange(2), seed=0)
    assert np.allclose(np.linalg.norm(learned.vectors, axis=1), [1, 1, 0.99])


def test_inherited_class_is_matched_by_code_and_conflicting_id_is_replaced():
    base = read_model(CATALOG_FIXTURE)
    classes = [SignClass("13", "13", "de:205"), SignClass("no-entry", "Other", "FR:B1")]
    kept = inherit_classes(base, classes, keep_classes=True)
    assert (kept.output_indices.tolist(), kept.classes[-1].id) == ([0, 6, 7, 8], "FR:B1")
    own = inherit_classes(base, classes, keep_classes=False)
    assert ([sign.name for sign in own.classes], own.labels.tolist()) == (
        ["Give way", "Other"],
        [0],
    )


@pytest.mark.parametrize(
    ("init", "hierarchy", "expected"),
    [
        (CATALOG_FIXTURE, None, "catalog"),
        (CATALOG_FIXTURE, "auto", "fast"),
        ("gtsrb", None, "fast"),
        ("None", None, "fast"),
    ],
)
def test_default_recipe_follows_init(init, hierarchy, expected):
    assert choose_default_recipe("classify", init, hierarchy, None) == expected


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"init": None}, "needs a pretrained encoder"),
        ({"init": "gtsrb"}, "has no encoder"),
        ({"init": CATALOG_FIXTURE, "hierarchy": "auto"}, "adds no experts"),
    ],
)
def test_catalog_recipe_rejects_unfit_arguments(toy_data, tmp_path, options, problem):
    with pytest.raises(SigntreeError, match=problem):
        signtree.train(toy_data, tmp_path / "m.signtree", recipe="catalog", **options)


def test_training_on_inventory_keeps_classes_without_photos(surveyed, tmp_path):
    inventory_path = shutil.copy(surveyed, tmp_path)
    with signtree.Inventory(inventory_path) as inventory:
        for sign in inventory:
            if sign.code == "DE:267":
                inventory.confirm(sign.id)
    trained = signtree.train(inventory_path, tmp_path / "m.signtree", threads=1)
    assert trained.manifest.classes == signtree.info("de").classes
    images = map(load_example_sign, ["no-entry", "stop", "give-way"])
    codes = [each.label and each.code for each in signtree.load(trained.path).classify(images)]
    assert codes == ["DE:267", "DE:206", "DE:205"]


def test_templates_alone_train_a_catalog_model(tmp_path):
    trained = signtree.train(None, tmp_path / "m.signtree", drawings=TEMPLATES, epochs=0)
    (prediction,) = signtree.load(trained.path).classify(load_example_sign("give-way"))
    assert prediction.label == "give-way"
