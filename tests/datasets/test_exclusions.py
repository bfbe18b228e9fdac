import pytest
from factories import load_example_sign, write_image_folder

from signtree import SigntreeError
from signtree.datasets.exclusions import Exclusion, read_exclusion_mask, write_exclusions
from signtree.datasets.source import read_dataset

FIRST_PATH = "2/00001_00000.png"
SECOND_PATH = "10/00003_00001.png"


@pytest.fixture
def data(tmp_path):
    return write_image_folder(tmp_path / "data")


def read_excluded_samples(data, list_path):
    dataset = read_dataset(data)
    return dataset.select_mask(read_exclusion_mask(dataset, list_path, data))


@pytest.mark.parametrize(
    "text",
    [
        f"path,reason\n{FIRST_PATH},leak\n{SECOND_PATH},leak\n",
        f"\ufeffMy list\r\n\r\nReason;PATH\r\nleak;{FIRST_PATH}\r\n;\r\nleak;{SECOND_PATH}\r\n",
        f"{FIRST_PATH}\n\n{SECOND_PATH}",
        f"data/{FIRST_PATH}\ndata/{SECOND_PATH}\n",
        '"C:\\signs\\2\\00001_00000.PNG"\n10\\00003_00001.png\n',
    ],
)
def test_exclusion_list_variants_select_same_samples(data, tmp_path, text):
    (tmp_path / "list.csv").write_text(text, newline="")
    assert read_excluded_samples(data, tmp_path / "list.csv").paths == (
        f"{data}/{FIRST_PATH}",
        f"{data}/{SECOND_PATH}",
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"{FIRST_PATH}\n2/typo.png\n", "line 2: names 2/typo.png"),
        ("00001_00000.png\n", "which may be"),
        ("name,why\n", "names no image"),
        (
            "".join(f"2/{track:05d}_{frame:05d}.png\n" for track in range(6) for frame in range(2)),
            "class 2",
        ),
    ],
)
def test_invalid_exclusion_list_raises(data, tmp_path, text, problem):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(SigntreeError, match=problem):
        read_excluded_samples(data, tmp_path / "list.csv")


def test_exclusion_selects_one_box_of_a_frame(tmp_path):
    load_example_sign("stop").save(tmp_path / "=a.png")
    rows = "=a.png,stop,0,0,40,40\n=a.png,stop,50,50,90,90\n"
    (tmp_path / "labels.csv").write_text("path,label,xmin,ymin,xmax,ymax\n" + rows)
    entry = Exclusion(f"{tmp_path}/=a.png", (50.0, 50.0, 90.0, 90.0), "leak")
    write_exclusions(tmp_path / "list.csv", [entry], tmp_path)
    assert "'=a.png" in (tmp_path / "list.csv").read_text()
    assert read_excluded_samples(tmp_path, tmp_path / "list.csv").boxes.tolist() == [
        [50, 50, 90, 90]
    ]
