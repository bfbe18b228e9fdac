import shutil

import pytest
from factories import TEMPLATES
from PIL import Image

from signtree import SignClass, SigntreeError
from signtree.datasets.catalog import read_catalog
from signtree.datasets.class_table import read_classes, write_classes
from signtree.datasets.templates import read_templates

PHOTO_CLASSES = (SignClass("13", "Give way", "DE:205"), SignClass("17", "17"))


def write_templates(root, files, table=None):
    for name, template in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(TEMPLATES / f"{template}.svg", root / name)
    if table:
        (root / "Classes.CSV").write_text(table, encoding="utf-8")
    return root


def get_class_ids(catalog):
    return [catalog.classes[label].id for label in catalog.labels]


def test_catalog_takes_ids_from_files_and_directories_in_natural_order(tmp_path):
    files = {"010.SVG": "give-way", "2/a.svg": "keep-left", "2/b.svg": "keep-right"}
    catalog = read_catalog(write_templates(tmp_path, {**files, "274.1.svg": "no-entry"}), (), 1)
    assert [sign_class.id for sign_class in catalog.classes] == ["2", "10", "274.1"]
    assert sorted(get_class_ids(catalog)) == ["10", "2", "2", "274.1"]


@pytest.mark.parametrize(
    ("name", "table"),
    [("13", None), ("205", None), ("yield", "id,code\nyield,de:205"), ("17", "id,code\n17,DE:205")],
)
def test_template_matches_photo_class_by_id_code_or_number(tmp_path, name, table):
    catalog = read_catalog(
        write_templates(tmp_path, {f"{name}.svg": "give-way"}, table), PHOTO_CLASSES, 1
    )
    assert (catalog.classes, get_class_ids(catalog)) == (PHOTO_CLASSES, ["13"])


def test_templates_with_one_code_merge_and_name_photo_classes(tmp_path):
    files = {"17.svg": "no-entry", "left.svg": "keep-left", "right.svg": "keep-right"}
    table = "Signs\n\nID;Name;Code\n17;No entry;DE:267\nleft;Keep;X:1\nright;Keep;X:1\n"
    catalog = read_catalog(write_templates(tmp_path, files, table), PHOTO_CLASSES, 1)
    assert get_class_ids(catalog) == ["17", "left", "left"]
    assert catalog.classes[1] == SignClass("17", "No entry", "DE:267")


def test_catalog_rejects_id_with_two_codes(tmp_path):
    directory = write_templates(tmp_path, {"13.svg": "no-entry"}, "id,code\n13,DE:267")
    with pytest.raises(SigntreeError, match="13 the code DE:267, the photos DE:205"):
        read_catalog(directory, PHOTO_CLASSES, 1)


def test_catalog_rejects_duplicate_template_in_any_format(tmp_path):
    directory = write_templates(tmp_path, {"a.svg": "keep-left", "b.svg": "keep-right"})
    assert len(read_catalog(directory, (), 1).classes) == 2
    Image.fromarray(read_templates([directory / "a.svg"])[0]).resize((300, 300)).save(
        directory / "c.png"
    )
    with pytest.raises(SigntreeError, match=r"two names: (a.svg and c.png|c.png and a.svg)"):
        read_catalog(directory, (), 1)


@pytest.mark.parametrize("cell", ["50", "50.0", '"50,0"', "50 km/h"])
def test_read_classes_parses_speed_limit_variants(tmp_path, cell):
    (tmp_path / "t.csv").write_text(f"id,Speed limit\n2,{cell}\n")
    assert read_classes(tmp_path / "t.csv")["2"].speed_limit == 50


def test_write_classes_escapes_formulas_and_round_trips(tmp_path):
    classes = [SignClass("-a", "=1+1", "@x", 'Fuß, "weg"', 30), SignClass("b", "b")]
    write_classes(tmp_path / "t.csv", classes)
    assert "\n'-a,'=1+1,'@x," in (tmp_path / "t.csv").read_text(encoding="utf-8")
    assert list(read_classes(tmp_path / "t.csv").values()) == classes


def test_read_classes_accepts_names_equal_to_ids_but_needs_a_known_column(tmp_path):
    write_classes(tmp_path / "t.csv", [SignClass("stop", "stop")])
    assert read_classes(tmp_path / "t.csv") == {"stop": SignClass("stop", "stop")}
    (tmp_path / "t.csv").write_text("id,title\n14,Stop\n")
    with pytest.raises(SigntreeError, match="gives no names or codes"):
        read_classes(tmp_path / "t.csv")
