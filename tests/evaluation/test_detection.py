import json

import numpy as np
import pytest
from factories import render_street

from signtree import SignClass
from signtree.evaluation.detection import (
    DetectionError,
    DetectionResults,
    LabelledBoxes,
    score_detection,
)


def build_boxes(*rows):
    """Each row is a frame, a left edge and a class."""
    frames, lefts, classes = np.array(rows).T
    return LabelledBoxes(
        frames, np.array([[x, 0, x + 20, 20] for x in lefts], dtype=float), classes
    )


def test_detection_scores_match_worked_example():
    ground_truth = build_boxes((0, 0, 0), (0, 100, 0), (1, 0, 1), (1, 100, 1))
    # Correct; its duplicate; wrong class; unannotated class; correct; correct but low-scoring.
    detections = build_boxes((0, 2, 0), (0, 4, 0), (0, 100, 1), (2, 0, 2), (1, 0, 1), (1, 100, 1))
    scores = np.array([0.9, 0.8, 0.7, 0.9, 0.6, 0.2])
    results = DetectionResults(
        list("xyz"), ground_truth, detections, scores, np.ones(6, dtype=bool), np.array([0, 1])
    )
    result = score_detection(
        results, [SignClass(class_id, class_id) for class_id in "abc"], 0.5, with_ap=True
    )
    assert (result.found, result.recall, result.precision, result.f1) == (0.75, 0.5, 0.5, 0.5)
    assert (result.false_finds_a_frame, result.other_finds_a_frame) == (2 / 3, 1 / 3)
    assert result.misses == (
        DetectionError("x", (100, 0, 120, 20), "a", "b"),
        DetectionError("y", (100, 0, 120, 20), "b", None),
    )
    assert [(score.precision, score.recall) for score in result.classes] == [(0.5, 0.5), (0.5, 0.5)]
    # Class a has precision 1 at 51 of COCO's 101 recall steps, and class b 2/3 at all of them.
    assert result.ap50 == pytest.approx((51 / 101 + 2 / 3) / 2)


def test_evaluate_detects_in_frames_and_reports_false_negatives(command, tmp_path):
    render_street([("no-entry", 300, 40, 50)]).save(tmp_path / "a.png")
    render_street([("give-way", 30, 40, 30)]).save(tmp_path / "b.png")
    rows = "a.png,17,300,40,350,90\na.png,13,30,200,60,230\nb.png,13,30,40,60,70\n"
    (tmp_path / "boxes.csv").write_text("path,label,xmin,ymin,xmax,ymax\n" + rows)
    result = json.loads(
        command("evaluate", tmp_path, "--json", "--report", tmp_path / "r.html").out
    )
    detection_scores = result["detection"]
    assert (
        result["images"],
        detection_scores["frames"],
        detection_scores["precision"],
        detection_scores["f1"],
    ) == (3, 2, 1, 0.8)
    assert [miss["box"] for miss in detection_scores["misses"]] == [[30, 200, 60, 230]]
    assert "False negatives" in (tmp_path / "r.html").read_text()
    assert "F1" in command("evaluate", tmp_path).out
    assert "F1" not in command("evaluate", tmp_path, "--finder", "none").out
