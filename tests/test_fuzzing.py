"""Damaged files get a clear error, and quickly."""

import json
from contextlib import suppress

import pytest
from fuzzing import TARGETS, TREE, generate_mutation, run_case

from signtree import SignClass, SigntreeError
from signtree.taxonomy.tree_file import read_tree

GTSRB_TABLE = "Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n4,5,{},31,1,Train/1/c.png\n"
REGRESSIONS = [
    ("gtsrb", "Train.csv", GTSRB_TABLE.format("1" * 50_000 + "x"), "Write a number"),
    ("gtsrb", "Train.csv", GTSRB_TABLE.format("9" * 5000), "Write a smaller number"),
    ("gtsrb", "Train.csv", GTSRB_TABLE.format("1e99"), "Write a smaller number"),
    ("camera", "c.toml", "sign_size = " + "9" * 5000, "not a valid camera file"),
    ("recipe", "r.toml", "epochs = " + "9" * 5000, "not a valid recipe"),
    ("tree-json", "tree.json", r'{"groups": [{"name": "\ud800"}]}', "not a valid tree"),
    ("tree-yaml", "tree.yaml", r'groups: [{name: "\UFFFFFFFF"}]', "not a valid tree"),
    ("yolo", "data.yaml", r'names: ["\ud800"]', "not a valid YOLO data file"),
]


@pytest.mark.parametrize("case_index", range(len(REGRESSIONS)))
def test_fuzzing_regressions_raise_short_errors(case_index, tmp_path):
    target, name, content, message = REGRESSIONS[case_index]
    with pytest.raises(SigntreeError, match=message) as caught:
        run_case(target, tmp_path / "a/b/case", {name: content})
    assert len(str(caught.value)) < 1200


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_files_raise_only_signtree_errors(target, tmp_path):
    run_case(target, tmp_path / "a/b/case", {})
    for case_index in range(25):
        with suppress(SigntreeError):
            run_case(target, tmp_path / "a/b/case", generate_mutation(target, case_index))


def test_read_tree_decodes_json_surrogate_pairs(tmp_path):
    groups = [TREE[0] | {"name": "\N{OCTAGONAL SIGN}"}, TREE[1]]
    (path := tmp_path / "tree.json").write_text(json.dumps({"groups": groups}))
    tree = read_tree(path, [SignClass(class_id, class_id) for class_id in ("1", "2", "stop")])
    assert tree[0].name == "\N{OCTAGONAL SIGN}"
