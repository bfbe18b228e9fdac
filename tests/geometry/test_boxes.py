import numpy as np
import pytest

from signtree.geometry.boxes import box_iou_batch, cxcywh_to_xyxy, iter_nms_groups


@pytest.mark.parametrize("seed", range(5))
def test_nms_groups_match_brute_force_nms(seed):
    rng = np.random.default_rng(seed)
    boxes = cxcywh_to_xyxy(rng.uniform(0, 99, (80, 2)), rng.uniform(5, 60, (80, 2)))
    scores = rng.random(80)
    kept_indices = []
    for index in np.argsort(-scores):
        if not (box_iou_batch(boxes[[index]], boxes[kept_indices]) > 0.3).any():
            kept_indices.append(index)
    groups = list(iter_nms_groups(boxes, scores, 0.3))
    assert [group[0] for group in groups] == kept_indices
    assert sorted(np.concatenate(groups)) == list(range(80))
