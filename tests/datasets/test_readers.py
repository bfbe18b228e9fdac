import shutil

import numpy as np
import pytest
from factories import load_example_sign, write_image_folder

from signtree import SigntreeError
from signtree.datasets.class_table import read_classes
from signtree.datasets.crops import DEFAULT_SIGN_BOX, normalize_boxes
from signtree.datasets.source import read_dataset, read_training_set

OFFICIAL_HEADER = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\n"
KAGGLE_HEADER = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n"


def write_crop(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    load_example_sign("stop").resize((30, 30)).save(path)


def write_official_layout(root, training="Final_Training/Images"):
    for class_id in (2, 14):
        directory = root / "GTSRB" / training / f"{class_id:05d}"
        names = [f"{track:05d}_{frame:05d}.ppm" for track in (0, 14) for frame in (0, 1)]
        for name in names:
            write_crop(directory / name)
        rows = "".join(f"{name};30;30;5;5;24;24;{class_id}\n" for name in names)
        (directory / f"GT-{class_id:05d}.csv").write_text(OFFICIAL_HEADER + rows)
    write_crop(root / "GTSRB/Final_Test/Images/00000.ppm")
    (root / "GTSRB/Final_Test/Images/GT-final_test.test.csv").write_text("Filename\n00000.ppm\n")
    (root / "GT-final_test.csv").write_text(OFFICIAL_HEADER + "00000.ppm;30;30;5;5;24;24;14\n")


def write_torchvision_layout(root):
    write_official_layout(root / "gtsrb", training="Training")


def write_separately_extracted_layout(root):
    write_official_layout(root / "GTSRB_Final_Training_Images")
    source = root / "GTSRB_Final_Training_Images"
    shutil.move(source / "GTSRB/Final_Test", root / "GTSRB_Final_Test_Images/GTSRB/Final_Test")
    (root / "GTSRB_Final_Test_GT").mkdir()
    shutil.move(source / "GT-final_test.csv", root / "GTSRB_Final_Test_GT")


def write_kaggle_layout(root):
    rows = ""
    for class_id in (2, 14):
        for name in (
            f"{class_id:05d}_{track:05d}_{frame:05d}.png" for track in (0, 14) for frame in (0, 1)
        ):
            write_crop(root / "Train" / str(class_id) / name)
            rows += f"30,30,5,5,24,24,{class_id},Train/{class_id}/{name}\n"
    (root / "Train.csv").write_text(KAGGLE_HEADER + rows)
    write_crop(root / "Meta/14.png")
    write_crop(root / "Test/00000.png")
    (root / "Test/GT-final_test.csv").write_text(
        OFFICIAL_HEADER + "00025_00000.ppm;57;61;5;5;52;56;1\n"
    )
    (root / "Test.csv").write_text(KAGGLE_HEADER + "30,30,5,5,24,24,14,Test/00000.png\n")


def get_class_ids(dataset):
    return [dataset.classes[label].id for label in dataset.labels]


@pytest.mark.parametrize(
    "write_layout",
    [
        write_official_layout,
        write_torchvision_layout,
        write_separately_extracted_layout,
        write_kaggle_layout,
    ],
)
def test_all_gtsrb_layouts_give_same_samples(tmp_path, write_layout):
    write_layout(tmp_path)
    training, validation_mask = read_training_set(tmp_path)
    assert validation_mask is None
    assert get_class_ids(training) == ["2"] * 4 + ["14"] * 4
    assert training.track_ids.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert training.boxes.tolist() == [[5, 5, 25, 25]] * 8
    assert get_class_ids(read_dataset(tmp_path, "test")) == ["14"]


@pytest.mark.parametrize(
    ("write_layout", "subdirectory"),
    [
        (write_official_layout, "GTSRB/Final_Test"),
        (write_official_layout, "GTSRB/Final_Test/Images"),
        (write_kaggle_layout, "Test"),
    ],
)
def test_gtsrb_test_directory_finds_its_label_table(
    tmp_path, monkeypatch, write_layout, subdirectory
):
    write_layout(tmp_path)
    monkeypatch.chdir(tmp_path / subdirectory)
    assert get_class_ids(read_dataset(".", "test")) == ["14"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: "My signs,,\n\n" + text.replace("\n", "\n,,,\n\n"),
        lambda text: text.upper(),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace(",14,", ",14.0,").replace(",24,", ",24.0,"),
    ],
)
def test_gtsrb_table_survives_spreadsheet_resave(tmp_path, resave):
    write_kaggle_layout(tmp_path)
    expected = read_dataset(tmp_path, "train")
    table = tmp_path / "Train.csv"
    table.write_bytes(resave(table.read_text()).encode())
    resaved = read_dataset(tmp_path, "train")
    assert (resaved.paths, get_class_ids(resaved)) == (expected.paths, get_class_ids(expected))
    assert np.array_equal(resaved.boxes, expected.boxes)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("30,30,5,5,24,24,,Test/00000.png", "line 3: has no class"),
        ("30,30,5,x,24,24,14,Test/00000.png", "line 3: has 'x' as Roi.Y1"),
        ("30,30,5,5,24,24,2,Test/00000.png", "line 3: gives 00000.png a second class"),
    ],
)
def test_invalid_row_error_names_line(tmp_path, row, problem):
    write_kaggle_layout(tmp_path)
    with open(tmp_path / "Test.csv", "a") as table:
        table.write(row)
    with pytest.raises(SigntreeError, match=problem):
        read_dataset(tmp_path, "test")


def test_other_data_with_gtsrb_ids_gets_no_gtsrb_names(tmp_path):
    for class_id in range(43):
        write_crop(tmp_path / str(class_id) / "a.png")
    assert read_dataset(tmp_path, "train").classes[14].name == "14"


def test_classes_csv_applies_to_every_split(tmp_path):
    write_image_folder(tmp_path / "train", {"00002": "stop"}, signs=1)
    (tmp_path / "classes.csv").write_text("ID;Name;Code\n2;Arrêt;FR:AB4\n", encoding="utf-8")
    for directory in (tmp_path, tmp_path / "train"):
        (sign_class,) = read_dataset(directory, "train").classes
        assert (sign_class.id, sign_class.name, sign_class.code) == ("2", "Arrêt", "FR:AB4")


def test_read_classes_rejects_unquoted_comma(tmp_path):
    (tmp_path / "classes.csv").write_text("id,name,code\n1,Bend, left,DE:103\n")
    with pytest.raises(SigntreeError, match="line 2: has more cells"):
        read_classes(tmp_path / "classes.csv")


def test_class_named_train_is_not_a_split(tmp_path):
    write_image_folder(tmp_path, {"train": "stop", "tram": "give-way"}, signs=1, frames=1)
    assert get_class_ids(read_dataset(tmp_path, "train")) == ["train", "tram"]


def test_training_split_never_replaces_test_split(tmp_path):
    write_image_folder(tmp_path / "train", signs=1)
    with pytest.raises(SigntreeError, match="has no test split"):
        read_dataset(tmp_path, "test", "validation")


def test_skipped_files_produce_warnings(tmp_path):
    write_image_folder(tmp_path, signs=1)
    write_crop(tmp_path / "loose.png")
    (tmp_path / "empty-class").mkdir()
    warnings = " ".join(read_dataset(tmp_path, "train").warnings)
    assert "loose.png" in warnings
    assert "empty-class" in warnings


def test_normalize_boxes_replaces_implausible_boxes():
    boxes = np.array([[5, 5, 45, 45], [5, 5, 25, 25], [np.nan] * 4], dtype=np.float32)
    normalized = normalize_boxes(boxes, np.full((3, 2), 50, dtype=np.float32))
    assert np.allclose(normalized, [[0.1, 0.1, 0.9, 0.9], DEFAULT_SIGN_BOX, DEFAULT_SIGN_BOX])


def test_image_folder_ignores_unrelated_table(tmp_path):
    write_image_folder(tmp_path / "train", signs=1, frames=1)
    (tmp_path / "train.csv").write_text("epoch,loss\n1,0.5\n")
    assert get_class_ids(read_dataset(tmp_path, "train")) == ["0", "1", "2", "10"]
