import json
import shutil
import subprocess
import sys

import pytest
from factories import CATALOG_FIXTURE, EXAMPLES, SIGNS, TEMPLATES, load_example_sign

import signtree
from signtree import Group, SignClass, SigntreeError
from signtree.taxonomy.tree import build_tree_from_paths, check_tree


@pytest.fixture
def templates(tmp_path):
    directory = shutil.copytree(TEMPLATES, tmp_path / "drawings")
    shutil.copy(EXAMPLES / "parking.svg", directory)
    return directory


def build_model(directory):
    return signtree.catalog(directory, directory.with_name("m.signtree"), encoder=CATALOG_FIXTURE)


def test_catalog_takes_order_fields_and_groups_from_table(templates, caplog):
    (templates / "classes.csv").write_text(
        "id,name,speed_limit,sign_type,group\n"
        "speed-limit-50,Limit,50 mph,,red/ring\n"
        "no-entry,No entry,,no_entry,red\n"
        "parking,Parking,,parking,blue\n"
        "absent,Absent,,,blue\n"
    )
    result = build_model(templates)
    manifest = result.manifest
    assert manifest.classes[0] == SignClass("speed-limit-50", "Limit", speed_limit=50, unit="mph")
    assert manifest.tree[:3] == (
        Group("red", ("speed-limit-50", "no-entry"), groups=(Group("ring", ("speed-limit-50",)),)),
        Group("blue", ("parking",)),
        Group("give-way", ("give-way",)),
    )
    assert "without a drawing, left out: absent" in caplog.text
    assert (manifest.format_version, result.ambiguous_pairs) == (2, ())
    class_ids = [sign_class.id for sign_class in manifest.classes]
    predictions = signtree.load(result.path).classify(map(load_example_sign, class_ids))
    assert [prediction.label for prediction in predictions] == class_ids


def test_identical_templates_are_reported_and_grouped(templates, command):
    shutil.copy(templates / "no-entry.svg", templates / "twin.svg")
    shutil.copy(templates / "parking.svg", templates / "second.svg")
    options = ["--encoder", CATALOG_FIXTURE, "--out", templates.with_name("m.signtree"), "--json"]
    result = command("catalog", templates, *options)
    output = json.loads(result.out)
    assert result.status == 0
    assert output["ambiguous_pairs"] == [["no-entry", "twin"], ["parking", "second"]]
    assert "cannot tell these classes apart" in result.err
    assert ["no-entry", "twin"] in [group["classes"] for group in output["manifest"]["tree"]]


def test_copies_of_template_in_one_class_share_prototype(templates):
    (templates / "parking").mkdir()
    shutil.copy(templates / "parking.svg", templates / "parking")
    manifest = build_model(templates).manifest
    assert manifest.training.data["drawings"] == 8
    assert manifest.prototypes.counts[: len(manifest.classes)] == (1,) * 7


def test_model_without_encoder_is_rejected(templates, tmp_path):
    with pytest.raises(SigntreeError, match="gtsrb: has no encoder"):
        signtree.catalog(templates, tmp_path / "m.signtree", encoder="gtsrb")


def test_catalog_and_add_sign_need_only_base_install(tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "sklearn", "safetensors", "yaml", "scipy"]))
import signtree
signtree.catalog({str(TEMPLATES)!r}, "a.signtree", encoder={str(CATALOG_FIXTURE)!r})
signtree.add_sign({str(EXAMPLES / "parking.svg")!r}, "p", "b.signtree", model="a.signtree")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert signtree.load(tmp_path / "b.signtree").classify(SIGNS / "parking.png")[0].label == "p"


def test_group_name_in_two_branches_is_made_unique():
    classes = [SignClass(name, name) for name in "abc"]
    tree = build_tree_from_paths(classes, {"a": ["red", "arrow"], "b": ["blue", "arrow"]})
    check_tree(tree, classes, "tree")
    assert tree[1].groups == (Group("arrow (2)", ("b",)),)
