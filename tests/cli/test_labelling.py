import json
import re
import shutil

import numpy as np
import pytest
import supervision as sv
from factories import EXAMPLES, render_street
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import signtree
from signtree import SigntreeError
from signtree.datasets.source import read_dataset
from signtree.datasets.track_ids import infer_track_ids

SIZE = (320, 160)
PLACEMENTS = [("no-entry", 30, 30, 50), ("give-way", 200, 40, 44)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Two images with one name, of which one is stored rotated, and an image without signs."""
    directory = tmp_path_factory.mktemp("photos")
    for name in "ab":
        (directory / name).mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "photographer"
    rotated = render_street(PLACEMENTS, SIZE).transpose(Image.Transpose.ROTATE_90)
    rotated.save(directory / "a/1.jpg", exif=exif, quality=95)
    render_street([("no-entry", 150, 50, 60)], SIZE).save(directory / "b/1.png")
    render_street([], SIZE).save(directory / "empty.png")
    return directory


@pytest.fixture(scope="module")
def coco_dataset(photos, bundled, tmp_path_factory):
    return signtree.prelabel(photos, tmp_path_factory.mktemp("coco"), bundled).path


def load_in_supervision(directory, dataset_format):
    images = str(directory / "images")
    if dataset_format == "coco":
        annotations = directory / "annotations/instances_all.json"
        return sv.DetectionDataset.from_coco(images, str(annotations))
    labels = str(directory / "labels")
    return sv.DetectionDataset.from_yolo(images, labels, str(directory / "data.yaml"))


def compute_coco_ap(annotation_path, results):
    ground_truth = COCO(str(annotation_path))
    evaluator = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return tuple(evaluator.stats[:2])


def write_ground_truth(path, names=("No entry", "DE:205"), scale=1):
    """Write boxes for `photos` that are a little off, and one on which there is no sign."""
    boxes = [(70, 9, [32, 31, 50, 48]), (70, 4, [200, 44, 44, 40]), (30, 9, [150, 50, 55, 60])]
    boxes.append((50, 9, [10, 10, 30, 30]))
    size = {"width": scale * SIZE[0], "height": scale * SIZE[1]}
    images = {70: "a/1.jpg", 30: "b/1.png", 50: "empty.png"}
    document = {
        "images": [{"id": key, "file_name": name, **size} for key, name in images.items()],
        "categories": [
            {"id": 0, "name": "signs"},
            {"id": 9, "name": names[0]},
            {"id": 4, "name": names[1]},
        ],
        "annotations": [
            {
                "id": index + 1,
                "image_id": image_id,
                "category_id": category_id,
                "bbox": [scale * value for value in bbox],
                "area": scale**2 * bbox[2] * bbox[3],
                "iscrowd": 0,
            }
            for index, (image_id, category_id, bbox) in enumerate(boxes)
        ],
    }
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("dataset_format", ["coco", "yolo"])
def test_supervision_loads_dataset(photos, dataset_format, bundled, command, tmp_path):
    result = command("detect", photos, "--format", dataset_format, "--dataset", tmp_path)
    assert (result.status, result.err) == (0, "")
    dataset = load_in_supervision(tmp_path, dataset_format)
    assert len(dataset) == 3
    assert dataset.classes[14] == "Stop (DE:206)"
    path = next(path for path in dataset.image_paths if path.endswith("1.jpg"))
    expected = bundled.detect(photos / "a/1.jpg")
    signs = bundled.from_supervision(dataset.annotations[path])
    assert [sign.label for sign in signs] == [sign.label for sign in expected]
    assert np.allclose([sign.box for sign in signs], [sign.box for sign in expected], atol=0.6)
    assert (Image.open(path).size, dict(Image.open(path).getexif())) == (SIZE, {})


def test_names_and_codes_survive_export_by_supervision_and_training(
    coco_dataset, quick_recipe, command, tmp_path
):
    data = tmp_path / "data"
    dataset = load_in_supervision(coco_dataset, "coco")
    for split in ("train", "val"):
        dataset.as_coco(str(data / split), str(data / split / "annotations.json"))
    # Training would merge the splits if their images were identical.
    for path in (data / "val").glob("*g"):
        Image.open(path).point(lambda value: 0.8 * value).save(path)
    model_path = tmp_path / "m.signtree"
    result = command("train", data, "--out", model_path, "--recipe", quick_recipe, "--epochs", 0.5)
    assert "train the classifier only" in result.err
    assert re.search(r"3 validation signs in 3 frames +before +after", result.out)
    assert re.search(r"\nclassifier +de +m.signtree\n.*\nrecall +100", result.out, re.DOTALL)
    assert [(each.id, each.name, each.code) for each in signtree.info(model_path).classes] == [
        ("13", "Give way", "DE:205"),
        ("17", "No entry", "DE:267"),
    ]


def test_video_gives_sampled_frames(bundled, tmp_path):
    result = signtree.prelabel(EXAMPLES / "drive.mp4", tmp_path, bundled, format="yolo")
    dataset = read_dataset(tmp_path)
    names = sorted(path.name for path in (tmp_path / "images").iterdir())
    assert names[0] == "drive_frame000000.jpg"
    assert len(dataset.group_by_image()) == len(names) == result.images == 4
    assert len(dataset) == result.signs > 0
    assert signtree.evaluate(tmp_path).detection.recall > 0.5


def test_long_gap_between_video_frames_starts_another_physical_sign():
    paths = [f"drive_frame{index:06d}.jpg" for index in (5000, 0, 600, 1200, 5015)]
    assert infer_track_ids(paths, ["14"] * 5).tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize("dataset_format", ["coco", "yolo"])
def test_abstention_becomes_ignore_region(photos, dataset_format, tmp_path):
    # Only the largest sign's crop, nominally 72 px, reaches this side.
    model = signtree.load(filter="size", min_side=66)
    result = signtree.prelabel(photos, tmp_path, model, format=dataset_format)
    assert (result.signs, result.unlabelled_signs) == (1, 2)
    dataset = read_dataset(tmp_path)
    assert (len(dataset), sum(map(len, dataset.ignore_regions.values()))) == (1, 2)
    assert signtree.evaluate(tmp_path).detection.precision == 1
    if dataset_format == "coco":
        annotation_path = tmp_path / "annotations/instances_all.json"
        results = signtree.detect_coco(tmp_path / "images", annotation_path)
        assert compute_coco_ap(annotation_path, results) == pytest.approx((1, 1))


def test_unreadable_file_is_reported_and_others_are_written(photos, command, tmp_path):
    (tmp_path / "broken.jpg").write_text("text")
    result = command("detect", photos, tmp_path / "broken.jpg", "--dataset", tmp_path / "out")
    assert (result.status, "broken.jpg" in result.err) == (1, True)
    assert len(list((tmp_path / "out/images").iterdir())) == 3
    result = command("detect", tmp_path / "broken.jpg", "--dataset", tmp_path / "none")
    assert (result.status, (tmp_path / "none").exists()) == (1, False)


def test_label_files_keep_class_names(photos, command, tmp_path):
    shutil.copytree(photos, tmp_path / "images")
    command("detect", tmp_path / "images", "--format", "yolo", "--out", tmp_path / "labels")
    assert [each.code for each in read_dataset(tmp_path).classes] == ["DE:205", "DE:267"]


@pytest.mark.parametrize("scale", [1, 2])
def test_coco_results_give_average_precision_of_evaluate(photos, scale, command, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    annotation_path = write_ground_truth(data / "truth.json", scale=scale)
    result = command("detect", photos, "--format", "coco", "--annotations", annotation_path)
    scores = signtree.evaluate(data).detection
    assert 0.3 < scores.ap < scores.ap50 < 1
    actual = compute_coco_ap(annotation_path, json.loads(result.out))
    assert actual == pytest.approx((scores.ap, scores.ap50))


@pytest.mark.parametrize(
    ("names", "message"), [(("0", "1"), "not numbered like"), (("x", "y"), "match none")]
)
def test_foreign_categories_need_class_map(photos, names, message, bundled, tmp_path):
    annotation_path = write_ground_truth(tmp_path / "truth.json", names)
    with pytest.raises(SigntreeError, match=message):
        signtree.detect_coco(photos, annotation_path, bundled)
    (tmp_path / "map.csv").write_text(f"data,model\n{names[0]},17\n{names[1]},DE:205\n")
    results = signtree.detect_coco(
        photos, annotation_path, bundled, class_map=tmp_path / "map.csv", min_score=0.5
    )
    pairs = sorted((result["image_id"], result["category_id"]) for result in results)
    assert pairs == [(30, 9), (70, 4), (70, 9)]


def test_images_are_matched_by_directory_or_rejected(photos, bundled, tmp_path, caplog):
    annotation_path = write_ground_truth(tmp_path / "truth.json")
    results = signtree.detect_coco(photos / "b", annotation_path, bundled)
    assert {result["image_id"] for result in results} == {30}
    assert "2 images of" in caplog.text
    with pytest.raises(SigntreeError, match=r"may be any of a/1\.jpg, b/1\.png"):
        signtree.detect_coco(shutil.copy(photos / "b/1.png", tmp_path), annotation_path, bundled)
    with pytest.raises(SigntreeError, match="lists none of the input images"):
        signtree.detect_coco(EXAMPLES / "street.jpg", annotation_path, bundled)


@pytest.mark.parametrize(
    "arguments",
    [
        "--dataset d --format csv",
        "--dataset d --draw e",
        "--annotations a.json --format yolo",
        "--class-map m.csv",
    ],
)
def test_option_without_effect_is_usage_error(arguments, command):
    assert command("detect", "a.jpg", *arguments.split()).status == 2
