"""Training the finder, a class-agnostic sign detector, and saving its model file."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from signtree.core.arrays import ByteArray, FloatArray
from signtree.core.errors import SigntreeError
from signtree.core.progress import Progress, ProgressCallback
from signtree.geometry.boxes import box_iou_batch
from signtree.inference.proposals import INPUT_ALIGNMENT_PX, ProposalDetector
from signtree.media.frames import Frame
from signtree.media.images import read_image
from signtree.models.manifest import EpochMetrics, Manifest
from signtree.training.augment.conversion import to_uint8_images
from signtree.training.detector.data import DetectorTrainingData
from signtree.training.detector.echoing import EchoingBatchGenerator
from signtree.training.detector.patches import PatchBatchGenerator
from signtree.training.engine.checkpoint import Checkpoint
from signtree.training.engine.config import TrainingConfig
from signtree.training.engine.epochs import train_epochs
from signtree.training.engine.loop import run_training_steps
from signtree.training.engine.optimizer import Optimizer
from signtree.training.engine.single_network import create_network, save_network
from signtree.training.export.graphs import build_detector_graph
from signtree.training.export.quantization import build_precision_variants
from signtree.training.networks.detector import DETECTOR_OUTPUT_COUNT
from signtree.training.networks.utilities import run_network

_MATCH_IOU = 0.5
_CALIBRATION_PATCH_COUNT = 256
# A sign fills half of this side, which is the middle of the sizes that the finder is trained on.
_MAX_REFINEMENT_SIDE_PX = 96


def train_detector(
    config: TrainingConfig, data: DetectorTrainingData, on_progress: ProgressCallback
) -> Manifest:
    """Train, or resume from the checkpoint, and write `config.output_path`."""
    recipe = config.recipe
    fingerprint = data.compute_fingerprint()
    network = create_network(config, DETECTOR_OUTPUT_COUNT)
    optimizer = Optimizer(network, recipe.optimiser, fine_tuning=config.init is not None)
    batches = PatchBatchGenerator(data, *config.get_local_recipe_and_seed(), config.device)
    tensors = {**network.state_dict(), **optimizer.state, **batches.state}
    checkpoint = Checkpoint(config.get_checkpoint_path(fingerprint), tensors, config.distributed)
    steps_per_epoch = math.ceil(recipe.min_epoch_images / recipe.batch_size)
    budget = config.get_budget(steps_per_epoch)
    threshold = recipe.patching.threshold
    detector = ProposalDetector(lambda frames: run_network(network, frames.copy()), threshold)

    def validate_epoch(metrics: EpochMetrics, used_fraction: float) -> EpochMetrics:
        validation_metrics = _evaluate_detector(detector, data.validation_boxes)
        return EpochMetrics(metrics.epoch, metrics.loss, figures=validation_metrics)

    make_batch = EchoingBatchGenerator(batches, recipe.patching.uses, config.seed)
    run_steps = partial(
        run_training_steps, network, optimizer, make_batch, budget, distributed=config.distributed
    )
    state, history = train_epochs(
        run_steps, budget, steps_per_epoch, checkpoint, validate_epoch, on_progress
    )
    config.distributed.release_workers()

    on_progress(Progress("saving", 0))
    calibration_images = _sample_calibration_images(batches)
    graphs = build_precision_variants(build_detector_graph(network), calibration_images)
    record = config.build_training_record(
        fingerprint, data.counts, history[-1].epoch, state.seconds
    )
    side_px = min(recipe.network.size * 3 // 4, _MAX_REFINEMENT_SIDE_PX)
    side_px -= side_px % INPUT_ALIGNMENT_PX
    manifest = save_network(
        config, network, graphs, record, history, threshold, refinement_side_px=side_px
    )
    checkpoint.path.unlink(missing_ok=True)
    return manifest


def _sample_calibration_images(batches: PatchBatchGenerator) -> ByteArray:
    """Return shuffled patches, since a batch starts with those around annotated signs."""
    images = to_uint8_images(batches(0).inputs)
    steps = range(1, math.ceil(_CALIBRATION_PATCH_COUNT / len(images)))
    images = np.concatenate([images, *(to_uint8_images(batches(step).inputs) for step in steps)])
    return np.random.default_rng(0).permutation(images)


def _evaluate_detector(
    detector: ProposalDetector, boxes_by_path: Mapping[str, FloatArray]
) -> dict[str, float]:
    """Return the recall and the mean number of proposals over the readable frames."""
    is_recalled: list[bool] = []
    proposal_counts = []
    for path, boxes in boxes_by_path.items():
        try:
            proposals = detector(Frame(read_image(path)))
        except SigntreeError:
            continue
        is_recalled += [
            bool(row.any()) for row in box_iou_batch(boxes, proposals.boxes) >= _MATCH_IOU
        ]
        proposal_counts.append(len(proposals.scores))
    if not is_recalled:
        return {}
    return {"recall": float(np.mean(is_recalled)), "finds_a_frame": float(np.mean(proposal_counts))}
