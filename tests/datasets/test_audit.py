import csv
import json
import shutil

import numpy as np
import pytest
from factories import CLASSES, load_example_sign, write_image_folder
from PIL import Image, ImageEnhance

import signtree
from signtree import SigntreeError
from signtree.datasets.audit.duplicates import THUMBNAIL_SIDE_PX, find_near_duplicates
from signtree.datasets.audit.label_issues import assign_folds, find_label_issues
from signtree.media.preprocessing import resize_square


def render_crop(name, rng, size=(48, 48)):
    """Return a sign on a random background, so that no two crops are near duplicates."""
    image = Image.fromarray(rng.integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((48, 48))
    image.paste(
        load_example_sign(name).crop((8, 8, 88, 88)).resize((34, 34)),
        rng.integers(3, 11, 2).tolist(),
    )
    return image.resize(size)


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    for split_name, count in {"train": 8, "test": 2}.items():
        for class_id, name in CLASSES.items():
            (tmp_path / "data" / split_name / class_id).mkdir(parents=True)
            for index in range(count):
                render_crop(name, rng).save(
                    tmp_path / "data" / split_name / class_id / f"{split_name}{index}.png"
                )
    return tmp_path / "data"


def summarize_findings(data, audit):
    return {
        (finding.kind, *sorted(path.removeprefix(f"{data}/") for path in finding.paths))
        for finding in audit.findings
    }


def test_clean_data_has_no_findings(data):
    audit = signtree.audit(data, labels=False)
    assert (audit.images, audit.findings, audit.label_check) == (40, (), None)
    assert [(count.id, count.signs, count.parts) for count in audit.classes][-1] == (
        "10",
        10,
        {"train": 8, "test": 2},
    )
    assert sum(audit.sizes.widths) == sum(audit.sizes.heights) == 40


def test_audit_finds_each_injected_problem_without_changing_data(data, tmp_path, command):
    rng = np.random.default_rng(1)
    train = data / "train"
    shutil.copy(train / "0/train0.png", data / "test/0/same.png")
    with Image.open(train / "0/train1.png") as image:
        ImageEnhance.Brightness(image.resize((70, 70))).enhance(0.8).save(data / "test/0/like.jpg")
    shutil.copy(train / "1/train0.png", train / "1/twice.png")
    shutil.copy(train / "2/train0.png", train / "10/both.png")
    render_crop("stop", rng, (12, 12)).save(train / "2/tiny.png")
    render_crop("stop", rng, (30, 60)).save(train / "2/tall.png")
    (train / "2/broken.png").write_text("words")
    (train / "rare").mkdir()
    render_crop("parking", rng).save(train / "rare/only.png")
    for split_name, key in {"train": "aa", "test": "bb"}.items():
        render_crop("stop", rng).save(data / split_name / f"2/street_jpg.rf.{key}.jpg")
    expected_contents = {path: path.read_bytes() for path in data.rglob("*.*")}

    list_path = tmp_path / "exclude.csv"
    assert summarize_findings(data, signtree.audit(data, labels=False, out=list_path)) == {
        ("leak", "test/0/same.png", "train/0/train0.png"),
        ("leak", "test/0/like.jpg", "train/0/train1.png"),
        ("duplicate", "train/1/train0.png", "train/1/twice.png"),
        ("conflict", "train/10/both.png", "train/2/train0.png"),
        ("too_small", "train/2/tiny.png"),
        ("odd_shape", "train/2/tall.png"),
        ("unreadable", "train/2/broken.png"),
        ("rare_class", "train/rare/only.png"),
        ("shared_sign", "test/2/street_jpg.rf.bb.jpg", "train/2/street_jpg.rf.aa.jpg"),
    }
    listed = {row["path"] for row in csv.DictReader(list_path.read_text("utf-8-sig").splitlines())}
    names = ["0/train0", "0/train1", "1/twice", "2/train0", "10/both", "2/broken"]
    assert listed == {f"train/{name}.png" for name in names}
    result = command("audit", data, "--no-labels", "--json")
    assert (result.status, len(json.loads(result.out)["findings"])) == (1, 9)
    assert "broken.png" in result.err
    assert "leak (2)" in command("audit", data, "--no-labels").out
    assert {path: path.read_bytes() for path in data.rglob("*.*")} == expected_contents


def test_audit_finds_wrong_label_and_train_excludes_it(data, quick_recipe, tmp_path):
    shutil.move(data / "train/2/train3.png", data / "train/10/moved.png")
    recipe, list_path, probabilities_path = (
        tmp_path / name for name in ("r.toml", "out.csv", "p.csv")
    )
    recipe.write_text(
        quick_recipe.read_text().replace("epochs = 4", "epochs = 2") + "[mix]\nfocus = 1\n"
    )
    audit = signtree.audit(
        data, recipe=recipe, init=None, out=list_path, probabilities=probabilities_path
    )
    assert summarize_findings(data, audit) == {("wrong_label", "train/10/moved.png")}
    assert audit.findings[0].suggested_label == "2"
    assert len(probabilities_path.read_text().splitlines()) == 41

    moved = shutil.move(data, tmp_path / "moved")
    trained = signtree.train(
        moved, tmp_path / "m.signtree", recipe=recipe, epochs=0.1, exclude=list_path
    )
    counts = trained.manifest.training.data
    assert counts["training_images"] + counts["validation_images"] == 31


def test_frames_of_one_track_are_not_duplicates(tmp_path):
    (tmp_path / "stop").mkdir()
    for track in range(3):
        image = render_crop("stop", np.random.default_rng(track))
        for frame in range(4):
            image.resize((40 + frame,) * 2).save(tmp_path / "stop" / f"{track:05d}_{frame:05d}.png")
    assert signtree.audit(tmp_path, labels=False).findings == ()


def test_audit_validates_outputs_first(tmp_path):
    data = write_image_folder(tmp_path / "data")
    (tmp_path / "mine.csv").write_text("existing")
    for outputs, problem in [({"out": "mine.csv"}, "exists"), ({"report": "r.txt"}, "suffix")]:
        with pytest.raises(SigntreeError, match=problem):
            signtree.audit(data, **{key: tmp_path / name for key, name in outputs.items()})
    assert (tmp_path / "mine.csv").read_text() == "existing"


@pytest.mark.parametrize("seed", range(3))
def test_find_near_duplicates_among_similar_images(seed):
    rng = np.random.default_rng(seed)
    images = [render_crop("stop", rng) for _ in range(300)]
    duplicates = [image.resize((61, 57)).point(lambda value: value * 0.7) for image in images[:30]]
    uniform_images = [Image.new("RGB", (9, 9), color) for color in ("black", "white", "red")]
    pairs = find_near_duplicates(
        np.stack(
            [
                resize_square(image, THUMBNAIL_SIDE_PX)
                for image in images + duplicates + uniform_images
            ]
        ),
        rng,
    )
    assert pairs.tolist() == [[row, 300 + row] for row in range(30)]


@pytest.mark.parametrize("seed", range(3))
def test_assign_folds_groups_tracks_and_stratifies_classes(seed):
    rng = np.random.default_rng(seed)
    track_ids = rng.permutation(np.arange(60).repeat(rng.integers(1, 5, 60)))
    labels = track_ids % 7
    folds = assign_folds(labels, track_ids, 3, rng)
    assert all(len(set(folds[track_ids == track])) == 1 for track in range(60))
    assert all(set(folds[labels == label]) == {0, 1, 2} for label in range(7))


def test_find_label_issues_averages_over_track():
    blurred = [0.05, 0.6]
    clear = [0.9, 0.05]
    outlier = [0.0005, 0.99]
    probabilities = np.array([blurred, clear, clear, blurred, blurred, clear, clear, outlier])
    issues = find_label_issues(
        probabilities, np.zeros(8, dtype=int), np.array([0, 0, 0, 1, 1, 2, 2, 2])
    )
    assert [(issue.indices.tolist(), issue.predicted_label) for issue in issues] == [
        ([7], 1),
        ([3, 4], 1),
    ]
