import json

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy
from factories import (
    CLASSES,
    QUICK_RECIPE,
    SIGNS,
    load_example_sign,
    render_photo,
    write_image_folder,
)
from PIL import Image

import signtree
from signtree import SigntreeError
from signtree.models.archive import WEIGHTS_MEMBER, read_model
from signtree.training.recipes.loader import load_recipe

# The first name would be parsed as mathematics if it reached Matplotlib unescaped.
TREE = """
groups:
- name: $arrows_$
  classes: [0, 1]
  also: [2]
- name: red
  classes: [2, 10]
"""


@pytest.fixture(scope="module")
def tree_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tree") / "tree.yaml"
    path.write_text(TREE)
    return path


@pytest.fixture(scope="module")
def hierarchical_model(toy_data, quick_recipe, toy_model, tree_path):
    output_path = tree_path.with_name("experts.signtree")
    options = {"init": toy_model, "hierarchy": tree_path, "epochs": 0, "device": "cpu"}
    return signtree.train(toy_data, output_path, recipe=quick_recipe, **options).path


def load_weights(model_path):
    return safetensors.numpy.load(read_model(model_path).members[WEIGHTS_MEMBER])


def write_small_recipe(path, base, network_settings=""):
    header = f'base = "{base}"\nclass_epoch_images = 8\nbatch_size = 16\n'
    path.write_text(f"{header}[network]\nsize = 24\n{network_settings}")
    return path


def test_experts_learn_their_groups_and_flat_weights_stay_unchanged(hierarchical_model, toy_model):
    flat_weights = load_weights(toy_model)
    weights = load_weights(hierarchical_model)
    assert all(np.array_equal(value, weights[name]) for name, value in flat_weights.items())
    assert len(weights["expert0.head.bias"]) == 3
    assert len(weights["expert1.head.bias"]) == 2
    assert not np.array_equal(weights["expert0.conv2.weight"], flat_weights["conv2.weight"])

    rng = np.random.default_rng(3)
    images = [render_photo(name, rng) for name in CLASSES.values()]
    predictions = signtree.load(hierarchical_model).classify(images)
    assert [prediction.best_guess for prediction in predictions] == list(CLASSES)
    assert predictions[0].group == "$arrows_$"
    assert not list(hierarchical_model.parent.glob("*.checkpoint"))


def test_experts_are_initialized_from_the_flat_weights(toy_data, toy_model, tree_path, tmp_path):
    zero_rates = "[optimiser]\nrate = 0\nmuon_rate = 0\n"
    recipe_path = tmp_path / "frozen.toml"
    recipe_path.write_text(QUICK_RECIPE.replace("[optimiser]\n", zero_rates))
    options = {"recipe": recipe_path, "init": toy_model, "hierarchy": tree_path, "epochs": 0}
    weights = load_weights(signtree.train(toy_data, tmp_path / "m.signtree", **options).path)
    flat_weights = load_weights(toy_model)
    for prefix, class_indices in {"expert0.": [0, 1, 2], "expert1.": [2, 3]}.items():
        assert np.array_equal(weights[f"{prefix}conv3.weight"], flat_weights["conv3.weight"])
        expected_head = flat_weights["head.weight"][class_indices]
        assert np.array_equal(weights[f"{prefix}head.weight"], expected_head)


@pytest.mark.parametrize("precision", ["float", "int8"])
def test_exported_graph_matches_conditional_execution(hierarchical_model, tmp_path, precision):
    rng = np.random.default_rng(0)
    blends = []
    for names in rng.choice(list(CLASSES.values()), (60, 2)):
        first, second = map(load_example_sign, names)
        blends.append(Image.blend(first, second, rng.random()).resize((24, 24)))
    path = signtree.export(hierarchical_model, tmp_path / "m.onnx", precision=precision)
    onnx.checker.check_model(onnx.load(path), full_check=True)
    exported, _ = onnxruntime.InferenceSession(path).run(None, {"images": np.stack(blends)})

    model = signtree.load(hierarchical_model, precision=precision)
    assert np.allclose(exported, model.probabilities(blends), atol=1e-4)
    flat_probabilities = model.cascade.run_flat_classifier(np.stack(blends))[0]
    assert not np.allclose(exported, flat_probabilities, atol=1e-2)


@pytest.mark.parametrize("recipe", ["vgg8", "pcnn", "pcnn-fc-dropout"])
def test_paper_recipes_train_with_experts(recipe, toy_data, tree_path, tmp_path):
    recipe_path = write_small_recipe(tmp_path / "small.toml", recipe)
    model_path = tmp_path / "m.signtree"
    signtree.train(toy_data, model_path, recipe=recipe_path, epochs=30, hierarchy=tree_path)
    assert signtree.evaluate(toy_data, model_path).accuracy > 0.7
    # These recipes have no outlier outputs, so the classes hold all the probability.
    probabilities = signtree.load(model_path).probabilities(load_example_sign("sky"))
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)


def test_vgg8_keeps_the_input_scaling_of_its_initial_model(toy_data, tree_path, tmp_path):
    unscaled_recipe = write_small_recipe(tmp_path / "unscaled.toml", "vgg8", "standardise = false")
    flat = signtree.train(toy_data, tmp_path / "flat.signtree", recipe=unscaled_recipe, epochs=1)
    recipe_path = write_small_recipe(tmp_path / "small.toml", "vgg8")
    assert load_recipe(recipe_path).network.standardise
    options = {"recipe": recipe_path, "init": flat.path, "hierarchy": tree_path, "epochs": 0}
    hierarchical = signtree.train(toy_data, tmp_path / "experts.signtree", **options)

    crops = np.asarray(load_example_sign("stop").resize((24, 24)))[None] // 4
    expected = signtree.load(flat.path, precision="float").probabilities(crops)
    cascade = signtree.load(hierarchical.path, precision="float").cascade
    actual = cascade.run_flat_classifier(crops)[0][:, : len(CLASSES)]
    assert np.allclose(actual, expected, atol=1e-3)
    assert not hierarchical.manifest.training.recipe["network"]["standardise"]


def test_adding_experts_with_another_validation_split_is_refused(
    toy_data, quick_recipe, toy_model, tmp_path
):
    options = {"init": toy_model, "hierarchy": "auto", "epochs": 0, "seed": 1}
    with pytest.raises(SigntreeError, match="not trained on this data and seed"):
        signtree.train(toy_data, tmp_path / "m.signtree", recipe=quick_recipe, **options)


def test_hierarchy_command_writes_a_figure_and_a_tree_that_train_accepts(
    toy_data, toy_model, quick_recipe, tmp_path, command
):
    tree_path = tmp_path / "tree.yaml"
    figure_path = tmp_path / "tree.png"
    outputs = ["--json", "--out", tree_path, "--draw", figure_path]
    result = command("hierarchy", toy_data, "--model", toy_model, *outputs)
    groups = [group["classes"] for group in json.loads(result.out)["groups"]]
    assert sorted(class_id for group in groups for class_id in group) == sorted(CLASSES)
    assert np.asarray(Image.open(figure_path)).std() > 20

    model_path = tmp_path / "m.signtree"
    options = ["--recipe", quick_recipe, "--hierarchy", tree_path, "--epochs", 1]
    assert command("train", toy_data, "--out", model_path, *options).status == 0
    assert [list(group.classes) for group in signtree.info(model_path).tree] == groups


@pytest.mark.parametrize("group_count", [2, 3])
def test_hierarchy_command_finds_the_requested_group_count(
    toy_data, toy_model, command, group_count
):
    options = ["--model", toy_model, "--group-count", group_count, "--json"]
    assert len(json.loads(command("hierarchy", toy_data, *options).out)["groups"]) == group_count


def test_regroup_renames_groups_but_refuses_to_change_expert_classes(
    hierarchical_model, toy_model, tmp_path
):
    tree_path = tmp_path / "tree.yaml"
    output_path = tmp_path / "m.signtree"
    tree_path.write_text(TREE.replace("red", "priority"))
    signtree.regroup(hierarchical_model, tree_path, output_path)
    assert signtree.load(output_path).classify(load_example_sign("stop"))[0].group == "priority"

    tree_path.write_text(TREE.replace("also: [2]", ""))
    with pytest.raises(SigntreeError, match="experts were trained for"):
        signtree.regroup(hierarchical_model, tree_path, output_path, overwrite=True)
    tree = signtree.regroup(toy_model, tree_path, output_path, overwrite=True)
    assert tree == signtree.info(output_path).tree


def test_explain_prints_every_stage(hierarchical_model, tmp_path, command):
    figure_path = tmp_path / "explanation.png"
    options = ["--model", hierarchical_model, "--out", figure_path]
    result = command("explain", SIGNS / "keep-left.png", *options)
    for title in ("flat classifier", "groups", "expert: $arrows_$", "expert: red (not", "final"):
        assert title in result.out
    assert np.asarray(Image.open(figure_path)).std() > 20


def test_activation_map_is_higher_on_the_sign_than_on_the_background():
    image = load_example_sign("sky")
    image.paste(load_example_sign("stop").resize((60, 60)), (0, 36))
    activation = signtree.explain(image, "gtsrb").activation
    assert activation[2:, :3].mean() > activation[:3, 2:].mean()


def test_find_hierarchy_omits_classes_without_images_and_warns(tmp_path, caplog):
    classes = {"38": "keep-right", "39": "keep-left", "14": "stop"}
    hierarchy = signtree.find_hierarchy(write_image_folder(tmp_path, classes, signs=2))
    class_ids = [class_id for group in hierarchy.groups for class_id in group.classes]
    assert sorted(class_ids) == ["14", "38", "39"]
    assert "classes that are not in the data" in caplog.text
