import numpy as np
import onnxruntime
import pytest
from factories import CLASSES, SIGNS, TEMPLATES, load_example_sign, render_photo

import signtree
from signtree import Group, SignClass, SigntreeError
from signtree.hierarchy.insertion import insert_class
from signtree.models.archive import read_model
from signtree.taxonomy.tree import check_tree

PARKING_TEMPLATE = SIGNS.parent / "parking.svg"


@pytest.fixture(scope="module")
def extended_model(tmp_path_factory):
    output_path = tmp_path_factory.mktemp("added") / "parking.signtree"
    options = {"model": "gtsrb", "name": "Parking", "code": "DE:314"}
    return signtree.add_sign(PARKING_TEMPLATE, "p", output_path, **options).path


@pytest.mark.parametrize("precision", ["float", "int8"])
def test_added_class_is_predicted_and_old_probabilities_are_preserved(extended_model, precision):
    original = signtree.load("gtsrb", precision=precision)
    extended = signtree.load(extended_model, precision=precision)
    assert original.classify(load_example_sign("parking"))[0].label is None
    (prediction,) = extended.classify(load_example_sign("parking"))
    assert (prediction.label, prediction.name, prediction.code) == ("p", "Parking", "DE:314")
    images = [load_example_sign(name) for name in (*CLASSES.values(), "sky")]
    expected = original.probabilities(images)
    assert np.allclose(extended.probabilities(images)[:, :43], expected, atol=0.02)


def test_extended_model_supports_export_explain_and_add_sign(extended_model, tmp_path):
    parking = load_example_sign("parking")
    graph_path = signtree.export(extended_model, tmp_path / "m.onnx")
    assert onnxruntime.InferenceSession(graph_path).get_outputs()[0].shape[1] == 44
    assert signtree.explain(parking, extended_model).prediction.label == "p"
    rng = np.random.default_rng(0)
    for index in range(3):
        render_photo("parking", rng).rotate(180).save(tmp_path / f"{index}.jpg")
    added = signtree.add_sign(tmp_path, "099", tmp_path / "m.signtree", model=extended_model)
    predictions = signtree.load(added.path).classify([parking, parking.rotate(180)])
    assert [prediction.label for prediction in predictions] == ["p", "99"]


def test_duplicate_of_known_class_is_rejected(extended_model, tmp_path):
    output_path = tmp_path / "m.signtree"
    with pytest.raises(SigntreeError, match=r"told from class p \(Parking\)"):
        signtree.add_sign(PARKING_TEMPLATE, "duplicate", output_path, model=extended_model, seed=1)


def test_add_sign_leaves_other_groups_experts_unchanged(
    toy_data, quick_recipe, toy_model, tmp_path, command
):
    tree_path = tmp_path / "tree.yaml"
    tree_path.write_text("groups: [{name: blue, classes: [0, 1]}, {name: red, classes: [2, 10]}]")
    options = {"recipe": quick_recipe, "init": toy_model, "hierarchy": tree_path, "epochs": 0}
    base_path = signtree.train(toy_data, tmp_path / "base.signtree", **options).path
    output_path = tmp_path / "extended.signtree"
    arguments = ["--id", "50", "--group", "Red", "--speed-limit", 50]
    arguments += ["--model", base_path, "--out", output_path]
    assert command("add-sign", TEMPLATES / "speed-limit-50.svg", *arguments).status == 0

    old_members = read_model(base_path).members
    new_members = read_model(output_path).members
    unchanged = [name for name in old_members if old_members[name] == new_members[name]]
    assert unchanged == ["expert0.float.onnx", "expert0.int8.onnx"]
    images = map(load_example_sign, [*CLASSES.values(), "speed-limit-50"])
    predictions = signtree.load(output_path).classify(images)
    assert [prediction.best_guess for prediction in predictions] == [*CLASSES, "50"]
    assert signtree.info(output_path).tree[1] == Group("red", ("2", "10", "50"))


@pytest.mark.parametrize(
    ("input_path", "options", "expected_message"),
    [
        (PARKING_TEMPLATE, {"class_id": "014"}, r"already has id 14 \(Stop\)"),
        (PARKING_TEMPLATE, {"class_id": "x", "code": "de:206"}, "already has code DE:206"),
        (PARKING_TEMPLATE, {"class_id": " "}, "id: is empty"),
        (PARKING_TEMPLATE, {"class_id": "x", "group": "bleu"}, "group bleu.*blue direction sign"),
        ("absent.svg", {"class_id": "x"}, "absent.svg: no such file"),
    ],
)
def test_invalid_arguments_write_no_file(tmp_path, input_path, options, expected_message):
    with pytest.raises(SigntreeError, match=expected_message):
        signtree.add_sign(input_path, out=tmp_path / "m.signtree", model="gtsrb", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("similarities", "expected_groups"),
    [
        ([0.9, 0.1, 0, 0], ["ring", "limit"]),
        ([0.3, 0.3, 0.4, 0], ["ring"]),
        ([0.2, 0.2, 0.1, 0.5], ["blue (added)"]),
    ],
)
def test_class_is_inserted_into_innermost_similar_group(similarities, expected_groups):
    classes = [SignClass(name, name) for name in "abcd"]
    new_class = SignClass("e", "blue")
    tree = (Group("ring", (*"abc",), groups=(Group("limit", (*"ab",)),)), Group("blue", ("d",)))
    extended_tree = insert_class(tree, classes, new_class, np.array(similarities))
    check_tree(extended_tree, [*classes, new_class], "tree")
    groups = [group for parent in extended_tree for group in (parent, *parent.groups)]
    assert [group.name for group in groups if "e" in group.classes] == expected_groups
