"""The experts' interface to the classifier: training, prediction, export and class addition."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from signtree.core.arrays import BoolArray, ByteArray, FloatArray
from signtree.core.progress import ProgressCallback
from signtree.inference.experts import ExpertEnsemble, remap_expert_labels
from signtree.models.archive import ModelArchive
from signtree.taxonomy.tree import Tree, build_membership_matrix
from signtree.training.classifier.batches import LabelledCrops
from signtree.training.classifier.calibration import TemperatureScaledNetwork
from signtree.training.classifier.data import PreparedData
from signtree.training.classifier.feature_memory import compute_head_features, encode_features
from signtree.training.engine.config import TrainingConfig
from signtree.training.experts.training import train_experts
from signtree.training.export.artifacts import ExportedNetwork
from signtree.training.export.graphs import build_expert_graph
from signtree.training.export.quantization import build_precision_variants
from signtree.training.networks import select_outputs, split_network
from signtree.training.networks.utilities import count_parameters, run_network
from signtree.training.recipes.loader import get_stored_recipe
from signtree.training.recipes.schema import ExpertsConfig


@dataclass(frozen=True)
class ExpertStage:
    """The trained and calibrated experts of a hierarchical model.

    Attributes:
        backbone: The flat network's first layers, whose output is every expert's input.
        membership: The classes of each top-level group, shape (group_count, class_count).
        experts: The expert of each group that has several classes, by group index.
        config: The recipe's `[experts]` table.
        duration_s: The training time.
        checkpoint_paths: The files to delete once the model is saved.
    """

    backbone: nn.Sequential
    membership: BoolArray
    experts: Mapping[int, TemperatureScaledNetwork]
    config: ExpertsConfig
    duration_s: float
    checkpoint_paths: tuple[Path, ...]

    @property
    def shared_conv_count(self) -> int:
        """The number of convolutions after which the flat graph must output its features."""
        return self.config.shared

    def count_parameters(self) -> int:
        return sum(count_parameters(expert.network) for expert in self.experts.values())

    def refine_probabilities(self, flat_probabilities: FloatArray, crops: ByteArray) -> FloatArray:
        """Combine the flat network's class probabilities for `crops` with the experts'."""
        ensemble = ExpertEnsemble(self.membership, self.experts, self.config.sure)
        return ensemble.combine_probabilities(flat_probabilities, run_network(self.backbone, crops))

    def export_networks(self, samples: LabelledCrops) -> Iterator[ExportedNetwork]:
        """Yield each expert, with quantization ranges and replay memory from `samples`."""
        features = run_network(self.backbone, samples.crops)
        for group, expert in self.experts.items():
            prefix = _get_key_prefix(group)
            graph = build_expert_graph(expert.network, features.shape[1:], expert.temperature)
            is_in_group = np.isin(samples.labels, np.flatnonzero(self.membership[group]))
            head_features = compute_head_features(expert.network, features[is_in_group])
            yield ExportedNetwork(
                role="expert",
                graphs=build_precision_variants(graph, features),
                group=group,
                weights=expert.network.state_dict(prefix=prefix),
                memory=encode_features(prefix, head_features),
            )


def train_expert_stage(
    flat_network: nn.Sequential,
    tree: Tree,
    config: TrainingConfig,
    prepared: PreparedData,
    fingerprint: str,
    calibration_set: LabelledCrops,
    on_progress: ProgressCallback,
) -> ExpertStage | None:
    """Train and calibrate an expert for each top-level group of `tree` with several classes.

    Returns:
        The stage, or None if there is no such group.
    """
    membership = build_membership_matrix(tree, prepared.classes, overlap=True)
    groups = np.flatnonzero(membership.sum(axis=1) > 1).tolist()
    if not groups:
        return None
    checkpoint_paths = {
        group: config.get_checkpoint_path(fingerprint, tree, group) for group in groups
    }
    start_time_s = time.monotonic()
    networks = train_experts(
        flat_network, membership, config, prepared, checkpoint_paths, on_progress
    )
    duration_s = time.monotonic() - start_time_s

    backbone, _ = split_network(flat_network, config.recipe.experts.shared)
    features = run_network(backbone, calibration_set.crops)
    experts = {}
    for group, network in networks.items():
        indices, labels = remap_expert_labels(membership[group], calibration_set.labels)
        experts[group] = TemperatureScaledNetwork.fit_to_labels(network, features[indices], labels)
    return ExpertStage(
        backbone=backbone,
        membership=membership,
        experts=experts,
        config=config.recipe.experts,
        duration_s=duration_s,
        checkpoint_paths=tuple(checkpoint_paths.values()),
    )


@dataclass(frozen=True)
class StoredExpert:
    """An expert loaded from a model file.

    Attributes:
        network: The backbone followed by the expert, so that it takes crops.
        key_prefix: The prefix of its keys in the weights and the replay memory.
        class_count: The number of its outputs.
    """

    network: nn.Sequential
    key_prefix: str
    class_count: int


def load_stored_expert(
    archive: ModelArchive, flat_network: nn.Sequential, weights: Mapping[str, Tensor], group: int
) -> StoredExpert | None:
    """Return the expert of the top-level group at index `group`, if the model has one."""
    manifest = archive.manifest
    if group not in archive.get_expert_graphs(manifest.precision):
        return None
    backbone, branch = split_network(flat_network, get_stored_recipe(archive).experts.shared)
    membership = build_membership_matrix(manifest.tree, manifest.classes, overlap=True)
    class_count = int(membership[group].sum())
    expert = select_outputs(branch, np.arange(class_count))
    prefix = _get_key_prefix(group)
    expert.load_state_dict({name: weights[prefix + name] for name in expert.state_dict()})
    return StoredExpert(nn.Sequential(*backbone, *expert), prefix, class_count)


def _get_key_prefix(group: int) -> str:
    return f"expert{group}."
