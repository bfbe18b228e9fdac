"""Training a catalog model from a pretrained encoder, and saving the model file."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from signtree.catalogs.backing_boards import add_board_prototypes, embed_backing_boards
from signtree.catalogs.encoder import Encoder
from signtree.catalogs.similarity import (
    drop_conflicting_outliers,
    find_ambiguous_pairs,
)
from signtree.core.atomic import atomic_write, check_writable
from signtree.core.progress import Progress, ProgressCallback
from signtree.datasets.catalog import Catalog
from signtree.datasets.prototype_images import compose_prototype_images
from signtree.datasets.splits import subsample_evenly
from signtree.models.archive import ModelArchive, read_model, write_model
from signtree.models.manifest import EpochMetrics, Manifest
from signtree.models.prototypes import Prototypes
from signtree.training.catalog.base_model import Inheritance, inherit_classes
from signtree.training.catalog.fine_tuning import fine_tune_encoder
from signtree.training.catalog.packaging import Candidate, CatalogPackager
from signtree.training.catalog.prototype_learning import initialize_prototypes, learn_prototypes
from signtree.training.catalog.samples import EmbeddedSamples, embed_samples
from signtree.training.classifier.batches import (
    BatchGenerator,
    LabelledCrops,
    sample_augmented_crops,
)
from signtree.training.classifier.calibration import build_calibration_set
from signtree.training.classifier.data import PreparedData
from signtree.training.engine.config import TrainingConfig
from signtree.training.engine.devices import CPU

_AUGMENTED_SAMPLES_PER_CLASS = 48
_AUGMENTED_COUNT_RANGE = (1024, 4096)
_MAX_EMBEDDED_PHOTOS = 8192
_MAX_EMBEDDED_OUTLIERS = 2048
# By default, the encoder is fine-tuned only if the error rate on the photos is above this.
_MAX_FROZEN_ERROR_RATE = 0.04


class CatalogTrainer:
    """Learns prototypes on the frozen encoder, then fine-tunes the encoder where that pays.

    Args:
        config: The run. Its `init` is an encoder or a catalog model.
        prepared: The data.
        catalog: The templates, at full size, and their groups.
        keep_classes: Whether the model keeps the classes of `config.init` that have no data.
            The encoder then stays frozen, because their prototypes cannot be recomputed.
        on_progress: Receives the progress and the status messages.
    """

    def __init__(
        self,
        config: TrainingConfig,
        prepared: PreparedData,
        catalog: Catalog,
        keep_classes: bool,
        on_progress: ProgressCallback,
    ) -> None:
        assert config.init is not None
        self._base = config.init
        self._config = config
        self._prepared = prepared
        self._catalog = catalog
        self._keep_classes = keep_classes
        self._on_progress = on_progress
        self._inheritance: Inheritance = inherit_classes(
            self._base, prepared.classes, self._keep_classes
        )
        self._calibration_set = self._relabel(build_calibration_set(prepared, config.recipe))
        batches = BatchGenerator(prepared.training_data, config.recipe, config.seed, CPU)
        count = np.clip(
            _AUGMENTED_SAMPLES_PER_CLASS * len(prepared.classes), *_AUGMENTED_COUNT_RANGE
        )
        self._augmented_set = self._relabel(sample_augmented_crops(batches, int(count)))

    def train_model(self, has_explicit_length: bool) -> tuple[Manifest, float]:
        """Train, or resume from the checkpoint, and write `config.output_path`.

        Args:
            has_explicit_length: Whether the user gave a length, which asks for fine-tuning.

        Returns:
            The manifest, and the fraction of the calibration set that the model labels.
        """
        config = self._config
        start_time_s = time.monotonic()
        fingerprint = self._prepared.compute_fingerprint()
        checkpoint_path = config.get_checkpoint_path(fingerprint)
        candidate, is_sufficient = self._learn_prototypes()
        duration_s = time.monotonic() - start_time_s
        can_fine_tune = not self._keep_classes and config.epochs != 0
        should_fine_tune = can_fine_tune and (has_explicit_length or not is_sufficient)
        if config.distributed.broadcast_number(should_fine_tune):
            result = fine_tune_encoder(
                config,
                self._prepared,
                candidate.prototypes,
                self._augmented_set.crops,
                checkpoint_path,
                self._on_progress,
            )
            duration_s += result.duration_s
            tuned = self._build_candidate(result.encoder, result.prototypes, result.history)
            if tuned.compute_error_rate() < candidate.compute_error_rate():
                candidate = tuned
            else:
                message = "Fine-tuning did not improve validation, so the encoder stays as it was"
                self._on_progress(Progress("training", 1, message))
        config.distributed.release_workers()

        self._on_progress(Progress("saving", 0))
        if not self._keep_classes:
            candidate = self._reject_backing_boards(candidate)
        epochs = candidate.history[-1].epoch
        record = config.build_training_record(
            fingerprint, self._prepared.counts, epochs, duration_s
        )
        archive, coverage = self._create_packager().build_archive(candidate, record)
        with atomic_write(config.output_path) as temporary_path:
            write_model(temporary_path, archive.manifest, archive.members)
            manifest = read_model(temporary_path).manifest
            check_writable(config.output_path, config.overwrite)
        checkpoint_path.unlink(missing_ok=True)
        return manifest, coverage

    def _learn_prototypes(self) -> tuple[Candidate, bool]:
        """Return the model with the frozen encoder, and whether it separates the classes."""
        config = self._config
        self._on_progress(Progress("learning prototypes", 0))
        encoder = self._create_encoder(self._base)
        template_crops = compose_prototype_images(self._catalog.templates, encoder.input_size)
        template_set = self._relabel(LabelledCrops(template_crops, self._catalog.labels))
        templates = embed_samples(Encoder(self._base, config.threads), template_set)
        photos = embed_samples(encoder, self._relabel(self._select_photos()))
        outliers = EmbeddedSamples.concatenate_subsets(
            embed_samples(encoder, self._relabel(subset)) for subset in self._select_outliers()
        )
        augmented = embed_samples(encoder, self._augmented_set)
        prototypes = initialize_prototypes(self._inheritance, templates, photos, outliers)
        data_labels = self._inheritance.output_indices
        if self._keep_classes:
            prototypes = drop_conflicting_outliers(prototypes, len(self._base.manifest.classes))
            # The inherited outlier prototypes have no data either.
            data_labels = data_labels[: len(self._prepared.classes)]
        samples = EmbeddedSamples.concatenate_subsets([templates, photos, outliers, augmented])
        prototypes, state = learn_prototypes(prototypes, samples, data_labels, config.seed)
        candidate = self._build_candidate(self._base, prototypes, (EpochMetrics(0, state.loss),))

        error_rate = max(
            samples.compute_error_rate(prototypes) for samples in (photos, candidate.validation)
        )
        message = f"Learned {len(prototypes.labels):,} prototypes: loss {state.loss:.3f}"
        if len(photos):
            message += f", error rate on the photos {error_rate:.2%}"
        self._on_progress(Progress("learning prototypes", 1, message))
        ambiguous_pairs = find_ambiguous_pairs(prototypes, templates.embeddings, templates.labels)
        return candidate, error_rate <= _MAX_FROZEN_ERROR_RATE and not ambiguous_pairs

    def _reject_backing_boards(self, candidate: Candidate) -> Candidate:
        labels = self._inheritance.output_indices[self._catalog.labels]
        encoder = Encoder(candidate.encoder, self._config.threads)
        boards = embed_backing_boards(encoder, self._catalog.templates, labels)
        return replace(candidate, prototypes=add_board_prototypes(candidate.prototypes, boards))

    def _select_photos(self) -> LabelledCrops:
        """Return the training photos: all of them, or equally many of each of the large classes."""
        data = self._prepared.training_data
        max_count = _MAX_EMBEDDED_PHOTOS // data.class_count + 1
        if len(data.labels) <= _MAX_EMBEDDED_PHOTOS:
            max_count = _MAX_EMBEDDED_PHOTOS
        class_indices = (np.flatnonzero(data.labels == label) for label in range(data.class_count))
        indices = np.concatenate([subsample_evenly(each, max_count) for each in class_indices])
        return LabelledCrops(data.photos[indices], data.labels[indices])

    def _select_outliers(self) -> list[LabelledCrops]:
        """Return the user's non-signs and unknown signs, which follow the generated ones."""
        data = self._prepared.training_data
        counts = self._prepared.counts
        non_signs = data.non_signs[len(data.non_signs) - counts["non_signs"] :]
        templates = data.unknown_templates[len(data.unknown_templates) - counts["unknown_signs"] :]
        unknown_signs = compose_prototype_images(templates, self._config.recipe.network.size)
        subsets = []
        for label, crops in enumerate([non_signs, unknown_signs], start=data.class_count):
            indices = subsample_evenly(np.arange(len(crops)), _MAX_EMBEDDED_OUTLIERS)
            subsets.append(LabelledCrops(crops[indices], np.full(len(indices), label)))
        return subsets

    def _build_candidate(
        self, archive: ModelArchive, prototypes: Prototypes, history: tuple[EpochMetrics, ...]
    ) -> Candidate:
        calibration = embed_samples(self._create_encoder(archive), self._calibration_set)
        validation = calibration[: len(self._prepared.validation)]
        return Candidate(archive, prototypes, calibration, validation, history)

    def _create_packager(self) -> CatalogPackager:
        samples = self._augmented_set
        outlier_mask = samples.labels >= len(self._inheritance.classes)
        return CatalogPackager(
            config=self._config,
            prepared=self._prepared,
            classes=self._inheritance.classes,
            group_paths=self._catalog.group_paths,
            keep_classes=self._keep_classes,
            calibration_set=self._calibration_set,
            outlier_set=LabelledCrops(samples.crops[outlier_mask], samples.labels[outlier_mask]),
        )

    def _create_encoder(self, archive: ModelArchive) -> Encoder:
        """Return the main graph at the precision that inference runs."""
        return Encoder(archive, self._config.threads, archive.get_graph())

    def _relabel(self, samples: LabelledCrops) -> LabelledCrops:
        """Convert the data's output indices to the model's."""
        return LabelledCrops(samples.crops, self._inheritance.output_indices[samples.labels])
