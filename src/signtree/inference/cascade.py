"""The cascade classifier: an optional first pass, the flat classifier and optional experts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray, FloatArray
from signtree.core.errors import SigntreeError
from signtree.core.parallel import threaded_map
from signtree.inference.devices import CPU, Device
from signtree.inference.experts import Expert, ExpertEnsemble, ExpertOutput
from signtree.inference.prototype_head import PrototypeHead
from signtree.inference.session import CHUNK_SIZE, Session, get_shared_session
from signtree.models.archive import ModelArchive
from signtree.models.manifest import Precision
from signtree.models.prototypes import read_prototypes
from signtree.taxonomy.classes import OUTLIERS
from signtree.taxonomy.tree import build_membership_matrix

# A first-pass probability that has underflowed to 0 must not cancel the main network's top class.
MIN_FIRST_PASS_PROBABILITY = 1e-20


def can_exit_early(class_probabilities: FloatArray, threshold: float) -> BoolArray:
    """Return which first-pass results are final. Outliers never exit early."""
    return np.asarray(class_probabilities.max(axis=1) > threshold)


def blend_probabilities(first_pass: FloatArray, main: FloatArray, weight: float) -> FloatArray:
    """Return the normalized geometric mean of both stages, in which `first_pass` has `weight`.

    The networks are trained separately, and so they err on different crops.
    """
    if not weight:
        return main
    products = np.maximum(first_pass, MIN_FIRST_PASS_PROBABILITY) ** weight * main ** (1 - weight)
    return np.asarray(products / products.sum(axis=1, keepdims=True))


class CascadeTrace(NamedTuple):
    """The output of every stage for one crop, including the stages that it does not need.

    Attributes:
        first_pass: The first pass's class and outlier probabilities, if the model has one.
        exits_early: Whether the first pass's result is final.
        flat: The flat classifier's class and outlier probabilities.
        group_probabilities: The flat classifier's probability of each top-level group.
        experts: The output of each expert.
        final: The cascade's class and outlier probabilities.
    """

    first_pass: FloatArray | None
    exits_early: bool
    flat: FloatArray
    group_probabilities: FloatArray
    experts: list[ExpertOutput]
    final: FloatArray


class CascadeClassifier:
    """Maps preprocessed crops to probabilities, running only the stages that each crop needs.

    Args:
        archive: A classifier's model file.
        precision: The precision of the graphs, or None for the model's default.
        threads: The maximum number of threads.
        device: Where the graphs run. The experts, which are small, always run on the CPU.

    Attributes:
        graph: The flat classifier's manifest entry.
        output_count: The number of classes plus the number of outlier outputs.
        early_exit_threshold: The first-pass confidence above which no other stage runs.
        first_pass_weight: The first pass's weight in the result of a crop that does not exit.
        ensemble: The experts, or None for a flat model.
        head: In a catalog model, maps the outputs of both encoder graphs to probabilities.
    """

    def __init__(
        self, archive: ModelArchive, precision: Precision | None, threads: int, device: Device = CPU
    ) -> None:
        manifest = archive.manifest
        self._manifest = manifest
        self._path = archive.path
        self._threads = threads
        self._class_count = len(manifest.classes)
        self.device = device
        self.graph = archive.get_graph(precision or device.precision)
        self.output_count = self._class_count + len(OUTLIERS)
        self.early_exit_threshold = manifest.calibration.easy
        self.first_pass_weight = manifest.calibration.first_pass_weight
        self.head = PrototypeHead(read_prototypes(archive)) if manifest.prototypes else None
        # Catalog models with the same encoder share its sessions.
        create_session = get_shared_session if self.head else Session
        self._flat_session = create_session(
            archive.members[self.graph.member], self._path, threads, device
        )
        self._first_pass_session = None
        if entry := archive.get_first_pass_graph(self.graph.precision):
            self._first_pass_session = create_session(
                archive.members[entry.member], self._path, device=device
            )
        self.ensemble = self._load_ensemble(archive)

    def __call__(self, crops: ByteArray, single_thread: bool = False) -> FloatArray:
        """Return the class probabilities followed by the outliers', (crop_count, output_count).

        Args:
            crops: Shape (crop_count, input_size, input_size, 3).
            single_thread: Whether to run on the calling thread only.
        """
        if len(crops) <= CHUNK_SIZE:
            # Callers run full chunks concurrently, which beats intra-op threads in throughput.
            return self._classify_chunk(crops, single_thread or len(crops) == CHUNK_SIZE)
        chunks = (crops[start : start + CHUNK_SIZE] for start in range(0, len(crops), CHUNK_SIZE))
        threads = 1 if single_thread else self._threads
        results = threaded_map(lambda chunk: self(chunk, single_thread), chunks, threads)
        return np.concatenate(list(results))

    def trace_crop(self, crop: ByteArray) -> CascadeTrace:
        """Classify one preprocessed crop, and also return each stage's output."""
        batch = crop[None]
        first_pass = self.run_first_pass(batch)
        exits_early = first_pass is not None and bool(self._compute_exit_mask(first_pass)[0])
        flat, outliers, *features = self.run_flat_classifier(batch)
        if self.ensemble:
            ensemble = self.ensemble
            experts = ensemble.run_all_experts(flat[0], features[0][0])
        else:
            membership = build_membership_matrix(self._manifest.tree, self._manifest.classes)
            ensemble = ExpertEnsemble(membership, {}, early_exit_threshold=1)
            experts = []
        return CascadeTrace(
            first_pass=None if first_pass is None else first_pass[0],
            exits_early=exits_early,
            flat=np.append(flat, outliers),
            group_probabilities=ensemble.compute_group_weights(flat)[0] * flat.sum(),
            experts=[
                expert._replace(is_used=expert.is_used and not exits_early) for expert in experts
            ],
            final=self(batch)[0],
        )

    def run_first_pass(self, crops: ByteArray) -> FloatArray | None:
        """Return the first pass's class and outlier probabilities, or None if there is none."""
        if self._first_pass_session is None:
            return None
        outputs = self._first_pass_session(crops)
        if self.head:
            return self._apply_head(self.head, outputs, len(crops))
        self._check_outputs(outputs, len(crops), [self._class_count, len(OUTLIERS)])
        return np.concatenate(outputs, axis=1)

    def run_flat_classifier(
        self, crops: ByteArray, single_thread: bool = False
    ) -> list[FloatArray]:
        """Return the class probabilities, the outliers' and, with experts, the shared features."""
        outputs = self._flat_session(crops, single_thread)
        if self.head:
            probabilities = self._apply_head(self.head, outputs, len(crops))
            return [probabilities[:, : self._class_count], probabilities[:, self._class_count :]]
        widths = [self._class_count, len(OUTLIERS)]
        self._check_outputs(outputs, len(crops), widths, has_features=self.ensemble is not None)
        return outputs

    def _apply_head(
        self, head: PrototypeHead, outputs: list[FloatArray], row_count: int
    ) -> FloatArray:
        self._check_outputs(outputs, row_count, [head.embedding_size, len(OUTLIERS)])
        return head(*outputs)

    def _classify_chunk(self, crops: ByteArray, single_thread: bool) -> FloatArray:
        probabilities = self.run_first_pass(crops)
        if probabilities is None:
            return self._run_main_stages(crops, single_thread)
        remaining_mask = ~self._compute_exit_mask(probabilities)
        if remaining_mask.any():
            main = self._run_main_stages(crops[remaining_mask], single_thread)
            probabilities[remaining_mask] = blend_probabilities(
                probabilities[remaining_mask], main, self.first_pass_weight
            )
        return probabilities

    def _compute_exit_mask(self, first_pass: FloatArray) -> BoolArray:
        return can_exit_early(first_pass[:, : self._class_count], self.early_exit_threshold)

    def _run_main_stages(self, crops: ByteArray, single_thread: bool) -> FloatArray:
        probabilities, outliers, *features = self.run_flat_classifier(crops, single_thread)
        if self.ensemble:
            probabilities = self.ensemble.combine_probabilities(probabilities, features[0])
        return np.concatenate([probabilities, outliers], axis=1)

    def _load_ensemble(self, archive: ModelArchive) -> ExpertEnsemble | None:
        entries = archive.get_expert_graphs(self.graph.precision)
        if not entries:
            return None
        manifest = archive.manifest
        membership = build_membership_matrix(manifest.tree, manifest.classes, overlap=True)
        experts = {
            index: self._load_expert(archive.members[entry.member], int(membership[index].sum()))
            for index, entry in entries.items()
        }
        return ExpertEnsemble(membership, experts, manifest.calibration.sure)

    def _load_expert(self, graph: bytes, class_count: int) -> Expert:
        session = Session(graph, self._path)

        def run_expert(features: FloatArray) -> FloatArray:
            outputs = session(features)
            self._check_outputs(outputs, len(features), [class_count])
            return outputs[0]

        return run_expert

    def _check_outputs(
        self,
        outputs: list[FloatArray],
        row_count: int,
        widths: Sequence[int],
        has_features: bool = False,
    ) -> None:
        shapes = [output.shape for output in outputs]
        expected = [(row_count, width) for width in widths]
        if len(shapes) != len(expected) + has_features or shapes[: len(expected)] != expected:
            problem = f"has a graph that does not fit its classes (output shapes {shapes})"
            raise SigntreeError(self._path, problem, "Train it again")
