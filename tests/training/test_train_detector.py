import numpy as np
import pytest
import torch
from factories import TEMPLATES, render_street
from PIL import Image

import signtree
from signtree.core.progress import ignore_progress
from signtree.geometry.boxes import box_iou_batch, cxcywh_to_xyxy
from signtree.inference.proposals import ProposalDetector, decode_boxes
from signtree.media.frames import Frame
from signtree.models.archive import read_model
from signtree.training.detector.loss import PatchBatch
from signtree.training.detector.targets import BoxKind, build_cell_targets
from signtree.training.detector.tiles import extract_tiles
from signtree.training.detector.unannotated import UnannotatedSignLocator
from signtree.training.recipes.schema import PatchConfig

SMALL_DETECTOR_RECIPE = """
min_epoch_images = 1600
batch_size = 16
[network]
size = 64
layers = [[16, 4], [16, 2], [24, 2]]
[optimiser]
warmup_steps = 5
rate = 0.02
[patching]
pasted = 1.5
decoys = 0.1
"""


@pytest.fixture
def frame_directory(tmp_path):
    rng = np.random.default_rng(0)
    directory = tmp_path / "frames"
    directory.mkdir()
    rows = ["path,label,xmin,ymin,xmax,ymax"]
    for index in range(20):
        x, y, side_px = rng.integers([0, 0, 20], [150, 80, 44]).tolist()
        name = ("no-entry", "give-way")[index % 2]
        render_street([(name, x, y, side_px)], (200, 130)).save(directory / f"{index}.png")
        rows.append(f"{index}.png,{name},{x},{y},{x + side_px},{y + side_px}")
    (directory / "boxes.csv").write_text("\n".join(rows))
    return directory


def test_detector_trains_on_frames_and_resumes_after_interrupt(frame_directory, tmp_path):
    recipe_path = tmp_path / "quick.toml"
    recipe_path.write_text(SMALL_DETECTOR_RECIPE)
    output_path = tmp_path / "f.signtree"
    messages = []

    def interrupt_first_epoch(progress):
        messages.append(progress.message or "")
        if messages[-1].startswith("Epoch 1:"):
            raise KeyboardInterrupt

    options = {
        "task": "detect",
        "recipe": recipe_path,
        "epochs": 5,
        "on_progress": interrupt_first_epoch,
    }
    with pytest.raises(KeyboardInterrupt):
        signtree.train(frame_directory, output_path, **options)
    trained = signtree.train(frame_directory, output_path, report=tmp_path / "r.html", **options)
    manifest = trained.manifest
    assert trained.usable
    assert any("train the finder only" in message for message in messages)
    result = trained.end_to_end
    assert (result.before.finder, result.after.finder) == ("finder", "f.signtree")
    assert (result.frames, result.signs) == (2, 2)
    assert "Resuming after epoch 1" in messages
    assert (manifest.training.init, manifest.training.data["validation_frames"]) == (None, 2)
    assert manifest.metrics.history[-1].figures["recall"] == 1
    assert manifest.calibration.refinement_side_px == 48
    detector = ProposalDetector.from_archive(read_model(output_path, "detect"), 1)
    proposals = detector(Frame(render_street([("no-entry", 301, 99, 30)])))
    assert box_iou_batch(proposals.boxes[:1], np.array([[301, 99, 331, 129]])) > 0.5


def test_undertrained_detector_is_reported_as_unusable(frame_directory, tmp_path, caplog):
    recipe_path = tmp_path / "quick.toml"
    recipe_path.write_text(SMALL_DETECTOR_RECIPE)
    options = {"task": "detect", "recipe": recipe_path, "epochs": 0.01}
    assert not signtree.train(frame_directory, tmp_path / "f.signtree", **options).usable
    assert "unusable: its recall is 0.0%" in caplog.text


def test_templates_and_crops_fine_tune_bundled_detector(command, toy_data, tmp_path):
    output_path = tmp_path / "f.signtree"
    options = ["--task", "detect", "--drawings", TEMPLATES, "--epochs", 0.01, "--out", output_path]
    assert command("train", toy_data, *options).status == 0
    assert "48 crops, 6 drawings" in command("info", output_path).out
    assert signtree.info(output_path).training.init.name == "finder.signtree"
    frame = render_street([("no-entry", 99, 99, 40)])
    assert signtree.load(finder=output_path).detect(frame)[0].label == "17"


@pytest.mark.parametrize("seed", range(5))
def test_cell_targets_decode_to_original_boxes(seed):
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-6, 6, (2, 2)) + np.array([[32, 32], [96, 90]])
    boxes = cxcywh_to_xyxy(centers, rng.uniform(12, 50, (2, 2)))
    targets = build_cell_targets(torch.tensor(boxes[None]), torch.full((1, 2), BoxKind.EXACT), 128)
    rows, columns = np.nonzero(targets.heatmap[0].numpy() > 0.5)
    cells = torch.cat([targets.heatmap, targets.boxes[0]]).numpy()[:, rows, columns].T
    ious = box_iou_batch(boxes, decode_boxes(cells, rows, columns))
    assert ious.max(axis=0).min() > 0.999
    assert ious.max(axis=1).min() > 0.999


@pytest.mark.parametrize(
    ("kind", "side_px", "expected"),
    [
        (BoxKind.EXACT, 30, (1, 1, 1)),
        (BoxKind.APPROXIMATE, 30, (1, 1, 0)),
        (BoxKind.IGNORED, 30, (0, 0, 0)),
        (BoxKind.ABSENT, 30, (0, 1, 0)),
        (BoxKind.EXACT, 8, (0, 0, 0)),
        (BoxKind.EXACT, 90, (1, 1, 1)),
        (BoxKind.EXACT, 120, (0, 0, 0)),
        (BoxKind.EXACT, 140, (0, 1, 0)),
    ],
)
def test_center_cell_target_depends_on_box_kind_and_size(kind, side_px, expected):
    boxes = 60 + side_px / 2 * torch.tensor([[[-1, -1, 1, 1]]])
    targets = build_cell_targets(boxes, torch.tensor([[kind]]), 128)
    maps = (targets.heatmap, targets.weights, targets.box_weights)
    assert tuple(each[0, 7, 7].item() for each in maps) == expected


@pytest.mark.parametrize(("cell", "expected_ratio"), [((2, 2), 3), ((7, 7), 1)])
def test_background_weight_scales_gradient_only_outside_signs(cell, expected_ratio):
    boxes = torch.tensor([[[45.0, 45, 75, 75]]])
    targets = build_cell_targets(boxes, torch.tensor([[BoxKind.EXACT]]), 128)
    inputs = torch.zeros(1, 3, 128, 128)
    gradients = []
    for weight in (1, 3):
        outputs = torch.zeros(1, 5, 16, 16, requires_grad=True)
        PatchBatch(inputs, targets, inputs[:, 0], [], None, weight).compute_loss(outputs).backward()
        gradients.append(outputs.grad[0, 0][cell].item())
    assert gradients[1] / gradients[0] == pytest.approx(expected_ratio)


@pytest.mark.parametrize("side_px", [14, 60, 2900])
def test_tile_boxes_align_with_signs_of_any_size(tmp_path, side_px):
    box = (50, 30, 50 + side_px, 30 + side_px)
    frame = Image.new("RGB", (3000, 3000))
    frame.paste("white", box)
    path = str(tmp_path / "a.jpg")
    frame.save(path)
    boxes_by_path = {path: np.array([box], dtype=float)}
    tiles = extract_tiles(
        boxes_by_path, lambda _, boxes: boxes[:0], PatchConfig(), 192, 0, 1, ignore_progress
    )
    assert len(tiles.sign_tiles) == 6
    for tile in tiles.sign_tiles:
        expected_box = Image.fromarray(tile.pixels[..., 0] > 127).getbbox()
        assert tile.boxes[0] == pytest.approx(expected_box, abs=1.5)


def test_locator_returns_unannotated_sign_and_regions_below_signs():
    frame = render_street([("no-entry", 100, 60, 50), ("give-way", 300, 60, 50)])
    boxes = UnannotatedSignLocator()(frame, np.array([[100.0, 60, 150, 110]]))
    expected_boxes = np.array([[300, 60, 350, 110], [100, 110, 150, 170], [300, 110, 350, 170]])
    assert boxes.shape == (3, 4)
    assert box_iou_batch(boxes, expected_boxes).diagonal().min() > 0.6
