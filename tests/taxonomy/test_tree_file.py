import pytest

from signtree import Group, SignClass, SigntreeError
from signtree.taxonomy.tree_file import format_tree, read_tree

IDS = ("1", "no", "274.10", "a: #b", "停")
CLASSES = [SignClass(class_id, f'"{class_id}"\n- x') for class_id in IDS]
TREE = (
    Group("speed: 'limits'", IDS[:3], ("停",), (Group("null", IDS[1:3]),)),
    Group("rest", IDS[3:]),
)
NUMERIC_CLASSES = [SignClass(str(number), str(number)) for number in range(4)]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tree_file_round_trips(tmp_path, as_json, encoding):
    (tmp_path / "t").write_text(format_tree(TREE, CLASSES, as_json), encoding, newline="\r\n")
    assert read_tree(tmp_path / "t", CLASSES) == TREE


def test_read_tree_normalizes_unquoted_ids(tmp_path):
    text = "groups:\n- name: a\n  classes: [0, 00001]\n  also:\n- name: b\n  classes: 2, 3\n"
    (tmp_path / "t").write_text(text)
    assert read_tree(tmp_path / "t", NUMERIC_CLASSES) == (
        Group("a", ("0", "1")),
        Group("b", ("2", "3")),
    )


@pytest.mark.parametrize(
    ("groups", "problem"),
    [
        ("[{name: a, classes: [0, 1]}, {name: b, classes: [3]}]", "misses classes: 2"),
        ("[{name: a, classes: [0, 1, 2]}, {name: b, classes: [2, 3]}]", "repeats classes: 2"),
        ("[{name: a, classes: [0, 1, 2, tree]}]", "unknown classes: tree"),
        ("[{name: a, classes: [0, 1, 2, 3], also: [9]}]", "unknown classes: 9"),
        ("[{name: a, classes: [0, 1]}, {name: a, classes: [2, 3]}]", "repeats group names: a"),
        ("[{name: a, classes: [0, 1, 2, 3]}, {name: b}]", "empty groups: b"),
        ("[{name: a, clases: [0]}]", "clases"),
        ("[&g {name: a}, *g]", "aliases"),
        ("[" * 5000, "nests more than"),
        ("[{name: a", "not a valid tree"),
    ],
)
def test_read_tree_error_names_invalid_value(tmp_path, groups, problem):
    (tmp_path / "t.yaml").write_text(f"groups: {groups}")
    with pytest.raises(SigntreeError, match=f"t.yaml: .*{problem}"):
        read_tree(tmp_path / "t.yaml", NUMERIC_CLASSES)
