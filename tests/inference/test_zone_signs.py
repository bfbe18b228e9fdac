import numpy as np
import pytest
from factories import render_street, render_zone_board

import signtree
from signtree.geometry.boxes import box_iou_batch


def render_zone_image(side_px):
    image = render_street([])
    image.paste(render_zone_board(side_px), (60, 90))
    return image


@pytest.fixture
def zone_image():
    return render_zone_image(70)


@pytest.mark.parametrize("model_name", ["de", "convnet"])
@pytest.mark.parametrize("side_px", [30, 36, 50, 70, 100, 140])
def test_zone_sign_is_one_detection_with_box_around_whole_board(model_name, side_px):
    (detection,) = signtree.load(model_name).detect(render_zone_image(side_px))
    assert (detection.code, detection.speed_limit) == ("DE:274.1", 30)
    board_box = [60, 90, 60 + side_px, 90 + side_px]
    assert box_iou_batch(np.array([detection.box]), np.array([board_box], float)) > 0.7


def test_saved_crop_of_zone_sign_gets_same_label_from_classify_and_explain(
    bundled, zone_image, tmp_path
):
    zone_image.save(tmp_path / "a.png")
    (found,) = signtree.detect(tmp_path / "a.png", bundled, crops=tmp_path / "crops")
    crop_path = tmp_path / "crops/a_0.png"
    assert found.signs[0].code == "DE:274.1"
    assert bundled.classify(crop_path)[0].label == found.signs[0].label
    assert signtree.explain(crop_path).prediction.label == found.signs[0].label


def test_record_crop_of_zone_sign_shows_whole_board(bundled, zone_image):
    tracker = signtree.Tracker(bundled)
    tracker.update(zone_image, 0)
    (record,) = tracker.finish()
    assert record.code == "DE:274.1"
    assert bundled.classify(record.crop)[0].label == record.label


@pytest.mark.parametrize("model_name", ["br", "gtsrb"])
def test_model_without_zone_class_reports_disc_on_board(model_name, zone_image):
    (detection,) = signtree.load(model_name).detect(zone_image)
    assert detection.speed_limit == 30
