import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from factories import EXAMPLES, SIGNS, load_example_sign, render_street
from PIL import ExifTags, Image

import signtree
from signtree.datasets.source import read_dataset
from signtree.geometry.boxes import box_iou_batch
from signtree.inference import proposals
from signtree.inference.detections import Detections
from signtree.inference.pipeline import compute_nested_suppression_mask

CLASS_ID_BY_NAME = {
    "no-entry": "17",
    "give-way": "13",
    "keep-right": "38",
    "priority-road": "12",
    "parking": "314",
}


def assert_detections_match(detections, placements):
    boxes = np.array([(x, y, x + side, y + side) for _, x, y, side in placements], dtype=float)
    assert len(detections) == len(placements)
    ious = box_iou_batch(boxes, np.array([detection.box for detection in detections]))
    assert ious.max(axis=1).min() > 0.6
    assert [detections[index].label for index in ious.argmax(axis=1)] == [
        CLASS_ID_BY_NAME[name] for name, *_ in placements
    ]


@pytest.mark.parametrize("side", [14, 20, 45, 75, 90, 200, 330, 700])
@pytest.mark.parametrize("name", CLASS_ID_BY_NAME)
def test_each_shape_is_detected_once_at_any_size(bundled, name, side):
    placements = [(name, 37, 21, side)]
    assert_detections_match(
        bundled.detect(render_street(placements, (side + 90, side + 60))), placements
    )


@pytest.mark.parametrize("side", [30, 96, 900])
def test_sign_that_fills_image_is_detected(bundled, side):
    (detection,) = bundled.detect(
        load_example_sign("stop").resize((side, side), Image.Resampling.BICUBIC)
    )
    assert detection.label == "14"
    assert detection.box[2] - detection.box[0] > 0.7 * side


def test_small_signs_and_signs_on_tile_borders_are_detected_in_4k_frame(bundled):
    placements = [
        ("no-entry", 3500, 300, 20),
        ("give-way", 2028, 900, 40),
        ("parking", 2020, 2020, 56),
    ]
    assert_detections_match(bundled.detect(render_street(placements, (3840, 2160))), placements)


def test_tiling_changes_no_result(bundled, monkeypatch):
    untiled_detections = bundled.detect(EXAMPLES / "street.jpg", min_score=0.1)
    monkeypatch.setattr(proposals, "_TILE_SIDE_PX", 240)
    assert bundled.detect(EXAMPLES / "street.jpg", min_score=0.1) == untiled_detections


def test_frames_without_signs_give_no_detections(bundled, command):
    assert (
        bundled.detect([render_street([]), Image.new("RGB", (1, 1)), Image.new("RGB", (900, 3))])
        == []
    )
    result = command("detect", SIGNS / "sky.png", "--format", "coco")
    assert (result.status, json.loads(result.out)) == (0, [])


def test_all_input_types_give_same_boxes(bundled, tmp_path):
    image = render_street([("no-entry", 300, 40, 50)])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.png", exif=exif)
    (expected,) = bundled.detect(image)
    detections = bundled.detect([tmp_path / "phone.png", np.asarray(image)])
    detections += bundled.detect(np.asarray(image)[..., ::-1], channels="bgr")
    detections += next(signtree.detect(tmp_path)).signs
    assert [(detection.box, detection.score) for detection in detections] == [
        (expected.box, expected.score)
    ] * 4


def test_model_trained_on_templates_works_with_bundled_finder(drawn_model):
    (detection,) = signtree.load(drawn_model).detect(render_street([("give-way", 200, 90, 48)]))
    assert detection.label == "give-way"


def test_output_formats_agree_and_round_trip(command, tmp_path):
    image_directory = tmp_path / "data/images/a"
    image_directory.mkdir(parents=True)
    render_street([("no-entry", 300, 40, 50)]).save(image_directory / "007.png")
    render_street([]).save(image_directory / "=empty.png")
    (image_directory / "broken.png").write_text("not an image")

    def run_detect(output_format, *options):
        result = command("detect", image_directory.parent, "--format", output_format, *options)
        assert (result.status, "broken.png" in result.err) == (1, True)
        return result.out

    line = json.loads(
        run_detect("jsonl", "--draw", tmp_path / "drawn", "--crops", tmp_path / "crops")
    )
    (row,) = csv.DictReader(io.StringIO(run_detect("csv")))
    (coco,) = json.loads(run_detect("coco"))
    assert [float(row[column]) for column in ("x1", "y1", "x2", "y2")] == line["box"]
    assert (coco["image_id"], coco["category_id"], coco["score"]) == (7, 17, line["score"])
    assert np.add(coco["bbox"][:2], coco["bbox"][2:]) == pytest.approx(line["box"][2:])
    assert "No entry" in run_detect("table")
    assert sorted(path.name for path in (tmp_path / "drawn/a").iterdir()) == [
        "007.jpg",
        "=empty.jpg",
    ]
    assert signtree.load().classify(tmp_path / "crops")[0].label == "17"

    run_detect("yolo", "--out", tmp_path / "data/labels")
    (image_directory / "broken.png").unlink()
    dataset = read_dataset(tmp_path / "data")
    assert (dataset.classes[0].id, len(dataset.empty_frames)) == ("17", 1)
    assert dataset.boxes[0] == pytest.approx(line["box"], abs=0.01)
    assert command("detect", image_directory / "007.png", "--format", "yolo").out.startswith(
        "17 0.6"
    )


def test_invalid_output_directory_or_finder_is_rejected(command, tmp_path):
    render_street([]).save(tmp_path / "a.jpg")
    assert "already exists" in command("detect", tmp_path / "a.jpg", "--draw", tmp_path).err
    assert "lies inside" in command("detect", tmp_path, "--draw", tmp_path / "drawn").err
    assert "is no finder" in command("detect", tmp_path, "--finder", "de").err


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_panorama_needs_under_3_gb_and_larger_image_is_rejected(command, tmp_path):
    panorama = Image.new("L", (20992, 10496), 150).convert("RGB")
    panorama.paste(render_street([("no-entry", 100, 100, 60)]), (18_000, 9000))
    panorama.save(tmp_path / "pano.jpg", quality=90)
    del panorama
    code = (
        "import signtree, sys; (s,) = signtree.load().detect(sys.argv[1]);"
        "print(s.label, s.box[0]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    label, left, peak_memory_kb = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "pano.jpg"]
    ).split()
    assert (label, float(left)) == (b"17", pytest.approx(18_100, abs=6))
    assert int(peak_memory_kb) < 3_000_000
    Image.new("1", (20_000, 13_000)).save(tmp_path / "oversized.png")
    assert "too many pixels" in command("detect", tmp_path / "oversized.png").err


@pytest.mark.parametrize(
    ("outer_score", "outer_class", "expected_index"), [(0.7, 1, 1), (0.3, 1, 0), (0.7, 0, 0)]
)
def test_nested_boxes_give_one_detection(outer_score, outer_class, expected_index):
    boxes = np.array([[10.0, 5, 40, 35], [0, 0, 50, 50]])
    detections = Detections(boxes, np.array([0.9, outer_score]), np.eye(4)[[0, outer_class]])
    assert np.flatnonzero(~compute_nested_suppression_mask(detections)).tolist() == [expected_index]
