"""Training a classifier's networks, calibrating them, and saving the model file."""

from __future__ import annotations

import logging
import math
from dataclasses import replace

from torch import nn

from signtree.core.atomic import atomic_write, check_writable
from signtree.core.errors import SigntreeError
from signtree.core.progress import Progress, ProgressCallback
from signtree.evaluation.calibration import choose_threshold
from signtree.hierarchy.learn import MAX_CLUSTERED_CLASSES, build_single_group, learn_hierarchy
from signtree.models.archive import ModelArchive, read_model, write_model
from signtree.models.manifest import (
    FIRST_PASS_ROLE,
    Calibration,
    EpochMetrics,
    Manifest,
    Metrics,
    TrainingRecord,
)
from signtree.taxonomy.classes import OUTLIERS
from signtree.taxonomy.tree import Tree
from signtree.training.classifier.batches import (
    BatchGenerator,
    LabelledCrops,
    sample_augmented_crops,
)
from signtree.training.classifier.calibration import (
    MIN_CALIBRATION_COUNT,
    TemperatureScaledNetwork,
    build_calibration_set,
    predict_top_class,
)
from signtree.training.classifier.data import PreparedData
from signtree.training.classifier.feature_memory import MEMORY_SAMPLES_PER_CLASS, MEMORY_SIZE
from signtree.training.classifier.first_pass import attach_first_pass, train_first_pass
from signtree.training.classifier.flat import train_flat
from signtree.training.classifier.model import CalibratedModel
from signtree.training.classifier.packaging import (
    build_archive_members,
    measure_precisions,
    verify_saved_model,
)
from signtree.training.engine.config import TrainingConfig
from signtree.training.engine.devices import CPU, enable_autocast, move_to_device
from signtree.training.engine.pretrained import load_pretrained_weights
from signtree.training.experts.stage import train_expert_stage
from signtree.training.networks import build_network
from signtree.training.networks.utilities import count_multiply_adds, count_parameters

logger = logging.getLogger(__name__)


def train_classifier(
    config: TrainingConfig, prepared: PreparedData, on_progress: ProgressCallback
) -> tuple[Manifest, float]:
    """Train, or resume from the checkpoints, and write `config.output_path`.

    Returns:
        The manifest, and the fraction of the calibration set that the model labels.
    """
    recipe = config.recipe
    fingerprint = prepared.compute_fingerprint()
    network = _create_flat_network(config, prepared, fingerprint)
    checkpoint_paths = [config.get_checkpoint_path(fingerprint)]
    if config.init and config.epochs == 0:
        duration_s = config.init.manifest.training.seconds
        history = config.init.manifest.metrics.history
    else:
        time_fraction = 1 - recipe.first_pass.time_share if recipe.first_pass.layers else 1
        state, epoch_metrics = train_flat(
            network, config, prepared, checkpoint_paths[0], time_fraction, on_progress
        )
        duration_s = state.seconds
        history = tuple(epoch_metrics)
    first_pass_network = None
    if recipe.first_pass.layers:
        checkpoint_paths.append(config.get_checkpoint_path(fingerprint, FIRST_PASS_ROLE))
        output_count = len(network.get_parameter("head.bias"))
        first_pass_network, first_pass_duration_s = train_first_pass(
            output_count, config, prepared, checkpoint_paths[-1], on_progress
        )
        duration_s += first_pass_duration_s
    config.distributed.release_workers()

    on_progress(Progress("calibrating", 0))
    calibration_set = build_calibration_set(prepared, recipe)
    flat = TemperatureScaledNetwork.fit_to_labels(
        network, calibration_set.crops, calibration_set.labels
    )
    model = CalibratedModel(flat, len(prepared.classes))
    tree = _resolve_tree(config, prepared, model, calibration_set, on_progress)
    if config.hierarchy:
        experts = train_expert_stage(
            network, tree, config, prepared, fingerprint, calibration_set, on_progress
        )
        if experts:
            model = replace(model, experts=experts)
            duration_s += experts.duration_s
            checkpoint_paths += experts.checkpoint_paths
    if first_pass_network:
        model = attach_first_pass(model, first_pass_network, calibration_set, config, prepared)

    on_progress(Progress("saving", 0))
    record = config.build_training_record(
        fingerprint, prepared.counts, history[-1].epoch, duration_s
    )
    _, confidences = predict_top_class(model, calibration_set.crops)
    threshold = choose_threshold(confidences, recipe.coverage)
    archive = _build_archive(config, prepared, model, tree, threshold, record, history)
    archive = measure_precisions(archive, calibration_set, prepared, config.threads)
    _save_verified_archive(archive, model, calibration_set, config)
    for path in checkpoint_paths:
        path.unlink(missing_ok=True)
    return read_model(config.output_path).manifest, float((confidences >= threshold).mean())


def _create_flat_network(
    config: TrainingConfig, prepared: PreparedData, fingerprint: str
) -> nn.Sequential:
    outlier_count = len(OUTLIERS) if config.recipe.mix.has_outliers else 0
    network = build_network(config.recipe.network, len(prepared.classes) + outlier_count)
    init = config.init
    same_data = init is not None and init.manifest.training.data_fingerprint == fingerprint
    if config.epochs == 0 and not same_data:
        raise SigntreeError(
            "--epochs 0",
            "adds to the --init model, which was not trained on this data and seed",
            "Repeat that model's command with --init added, or give more epochs",
        )
    if init:
        load_pretrained_weights(network, init, prepared.classes, same_data)
    return move_to_device(network, config.device)


def _resolve_tree(
    config: TrainingConfig,
    prepared: PreparedData,
    model: CalibratedModel,
    samples: LabelledCrops,
    on_progress: ProgressCallback,
) -> Tree:
    """Return the user's class tree, or one learned from the model's confusions."""
    if isinstance(config.hierarchy, tuple):
        return config.hierarchy
    class_count = len(prepared.classes)
    if class_count > MAX_CLUSTERED_CLASSES:
        logger.warning(
            "All %d classes form one group, because at most %d are clustered. "
            "Pass a tree file as --hierarchy to define groups.",
            class_count,
            MAX_CLUSTERED_CLASSES,
        )
        return build_single_group(prepared.classes)
    with enable_autocast(config.device):
        hierarchy = learn_hierarchy(
            model, samples.crops, samples.labels, prepared.classes, config.recipe.grouping
        )
    if config.hierarchy:
        sizes = ", ".join(str(len(group.classes)) for group in hierarchy.groups)
        on_progress(Progress("calibrating", 1, hierarchy.note or f"Groups of {sizes} classes"))
    return hierarchy.groups


def _build_archive(
    config: TrainingConfig,
    prepared: PreparedData,
    model: CalibratedModel,
    tree: Tree,
    threshold: float,
    record: TrainingRecord,
    history: tuple[EpochMetrics, ...],
) -> ModelArchive:
    """Return the complete archive, except for what `measure_precisions` adds."""
    recipe = config.recipe
    batches = BatchGenerator(prepared.training_data, recipe, seed=0, device=CPU)
    memory_size = min(MEMORY_SIZE, MEMORY_SAMPLES_PER_CLASS * len(prepared.classes))
    graphs, members = build_archive_members(model, sample_augmented_crops(batches, memory_size))
    calibration = Calibration(
        temperature=model.flat.temperature,
        threshold=threshold,
        sure=recipe.experts.sure,
        aspects=prepared.aspect_range,
        easy=model.early_exit_threshold,
        first_pass_weight=model.first_pass_weight,
    )
    expert_parameter_count = model.experts.count_parameters() if model.experts else 0
    metrics = Metrics(
        parameters=count_parameters(model.flat.network) + expert_parameter_count,
        multiply_adds=count_multiply_adds(model.flat.network, recipe.network.size),
        graphs={},
        history=history,
    )
    manifest = Manifest(
        classes=prepared.classes,
        tree=tree,
        graphs=graphs,
        precision="float",
        calibration=calibration,
        training=record,
        metrics=metrics,
    )
    return ModelArchive(config.output_path, manifest, members)


def _save_verified_archive(
    archive: ModelArchive, model: CalibratedModel, samples: LabelledCrops, config: TrainingConfig
) -> None:
    stride = math.ceil(len(samples) / MIN_CALIBRATION_COUNT)
    with atomic_write(config.output_path) as temporary_path:
        write_model(temporary_path, archive.manifest, archive.members)
        verify_saved_model(temporary_path, model, samples.crops[::stride], config.threads)
        # Another process may have created the file during training.
        check_writable(config.output_path, config.overwrite)
