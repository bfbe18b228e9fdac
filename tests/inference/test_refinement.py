import numpy as np
import pytest
from PIL import Image

from signtree.geometry.boxes import box_iou_batch, cxcywh_to_xyxy, get_box_sizes
from signtree.inference.proposals import ANCHOR_SIDE_PX, STRIDE, ProposalDetector, Proposals
from signtree.inference.refinement import compute_windows, refine_proposals
from signtree.inference.session import CHUNK_SIZE
from signtree.media.frames import Frame

SIDE_PX = 96
CELL_SCORE = 0.9


def locate_white_rectangles(images):
    """Act as a finder network, which has one confident cell for each image's white pixels."""
    maps = np.zeros((len(images), 5, SIDE_PX // STRIDE, SIDE_PX // STRIDE), np.float32)
    maps[:, 0] = -20
    for image, image_maps in zip(images, maps, strict=True):
        if bounds := Image.fromarray(image[..., 0] > 127).getbbox():
            box = np.array(bounds, float)
            center = (box[:2] + box[2:]) / 2 / STRIDE
            column, row = center.astype(int)
            log_size = np.log(get_box_sizes(box) / ANCHOR_SIDE_PX)
            logit = np.log(CELL_SCORE / (1 - CELL_SCORE))
            image_maps[:, row, column] = [logit, *(center % 1 - 0.5), *log_size]
    return maps


def refine_boxes(sign_box, boxes, side_px=SIDE_PX):
    image = Image.new("RGB", (400, 200))
    image.paste("white", sign_box)
    finder = ProposalDetector(locate_white_rectangles, 0.25, side_px)
    proposals = Proposals(np.array(boxes, float), np.full(len(boxes), 0.7))
    return refine_proposals(finder, Frame(np.asarray(image)), proposals)


@pytest.mark.parametrize(
    "sign_box",
    [(100, 80, 124, 104), (0, 0, 40, 30), (370, 150, 400, 200), (90, 10, 270, 190)],
    ids=["small", "top-left", "bottom-right", "window-exceeds-frame"],
)
def test_proposal_on_part_of_sign_gets_whole_box_and_mean_score(sign_box):
    expected = np.array([sign_box], float)
    inner_box = expected[0] + np.tile(get_box_sizes(expected[0]), 2) * [0.15, 0.05, -0.15, -0.25]
    refined = refine_boxes(sign_box, [inner_box] * (CHUNK_SIZE + 1))
    assert len(refined.boxes) == CHUNK_SIZE + 1
    assert box_iou_batch(expected, refined.boxes).min() > 0.94
    np.testing.assert_allclose(refined.scores, 0.8, atol=1e-6)


def test_proposal_beside_sign_keeps_its_box_and_loses_half_its_score():
    refined = refine_boxes((100, 80, 130, 110), [(130, 80, 170, 120)])
    assert refined.boxes.tolist() == [[130, 80, 170, 120]]
    np.testing.assert_allclose(refined.scores, 0.35, atol=1e-6)


def test_finder_without_second_pass_keeps_proposals():
    refined = refine_boxes((100, 80, 130, 110), [(105, 85, 125, 105)], side_px=0)
    assert (refined.boxes.tolist(), refined.scores.tolist()) == ([[105, 85, 125, 105]], [0.7])


@pytest.mark.parametrize("seed", range(5))
def test_window_contains_its_box_and_is_square_unless_frame_is_smaller(seed):
    rng = np.random.default_rng(seed)
    frame_size = tuple(rng.integers(20, 400, 2).tolist())
    centers = rng.uniform(0, frame_size, (100, 2))
    boxes = cxcywh_to_xyxy(centers, rng.uniform(2, 200, (100, 2))).clip(0, frame_size * 2)
    windows = compute_windows(boxes, frame_size, SIDE_PX)
    assert ((windows >= 0) & (windows <= frame_size * 2)).all()
    assert ((windows[:, :2] <= boxes[:, :2]) & (windows[:, 2:] >= boxes[:, 2:])).all()
    sizes = get_box_sizes(windows)
    assert ((sizes[:, 0] == sizes[:, 1]) | (sizes == frame_size).any(axis=1)).all()
