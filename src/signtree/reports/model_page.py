"""Builds the HTML report of `train` and `evaluate`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from signtree.core.formatting import format_percent
from signtree.datasets.dataset import ImageReader
from signtree.evaluation.classification import Evaluation
from signtree.evaluation.detection import DetectionScores
from signtree.models.manifest import EpochMetrics, Manifest
from signtree.reports import charts
from signtree.reports.page import EmbeddedImage, Gallery, Page, Section, embed_sign_crop
from signtree.reports.summaries import (
    build_class_table,
    summarize_detection,
    summarize_evaluation,
    summarize_model,
)
from signtree.taxonomy.tree import Tree, get_direct_classes, walk_tree

MAX_GALLERY_IMAGES = 96
_MAX_LISTED_FAILURES = 96
_SIZE_AXIS_LABEL = "longer side in pixels"


def build_model_page(
    model_name: str,
    manifest: Manifest,
    evaluation: Evaluation | None,
    dataset_name: str,
    image_reader: ImageReader,
) -> Page:
    """Describe a model and, given an `evaluation`, its results on `dataset_name`."""
    model_sections = [
        Section("Model", summary=summarize_model(model_name, manifest)),
        Section("Training", charts=list(_plot_training_curves(manifest.metrics.history))),
    ]
    if evaluation is None:
        return Page(model_name, model_sections)
    sections: list[Section] = []
    if evaluation.detection:
        sections += _build_detection_sections(evaluation.detection, manifest, image_reader)
    sections.append(Section("Classification", summary=summarize_evaluation(evaluation)))
    if evaluation.images:
        sections += [
            _build_misclassification_section(evaluation, image_reader),
            _build_confusion_section(evaluation, manifest.tree),
            Section("Classes", tables=[build_class_table(evaluation.classes)]),
            _build_size_section(evaluation),
            _build_calibration_section(evaluation),
        ]
    if evaluation.failures:
        sections.append(_build_failure_section(evaluation.failures))
    return Page(f"{model_name} on {dataset_name}", sections + model_sections)


def _plot_training_curves(history: Sequence[EpochMetrics]) -> Iterator[EmbeddedImage]:
    if not history:
        return
    losses = [(metrics.epoch, metrics.loss) for metrics in history]
    yield charts.plot_curves("Training loss", "epoch", {"": losses})

    accuracies: dict[str, list[tuple[float, float]]] = {}
    for metrics in history:
        for name, accuracy in (
            ("held-out photos", metrics.validation_accuracy),
            ("synthetic signs", metrics.synthetic_accuracy),
        ):
            if accuracy is not None:
                accuracies.setdefault(name, []).append((metrics.epoch, accuracy))
    if accuracies:
        title = f"Accuracy on {' and '.join(accuracies)}"
        yield charts.plot_curves(title, "epoch", accuracies, percent_axes="y")

    for name in history[-1].figures:
        points = [
            (metrics.epoch, metrics.figures[name]) for metrics in history if name in metrics.figures
        ]
        yield charts.plot_curves(f"Validation: {name.replace('_', ' ')}", "epoch", {"": points})


def _build_detection_sections(
    scores: DetectionScores, manifest: Manifest, image_reader: ImageReader
) -> Iterator[Section]:
    miss_rates = {score.title: 1 - score.accuracy for score in scores.found_by_size}
    title = "Class-agnostic miss rate"
    yield Section(
        "Detection",
        summary=summarize_detection(scores),
        charts=[charts.plot_bars(title, _SIZE_AXIS_LABEL, miss_rates, as_percent=True)],
        tables=[build_class_table(scores.classes)],
    )
    name_by_id = {sign_class.id: sign_class.name for sign_class in manifest.classes}
    errors_by_title = {"False negatives": scores.misses, "False positives": scores.false_finds}
    for title, errors in errors_by_title.items():
        images = []
        for error in errors[:MAX_GALLERY_IMAGES]:
            actual = name_by_id[error.actual] if error.actual else "no known sign"
            predicted = f"predicted {name_by_id[error.guessed]}" if error.guessed else "no label"
            caption = f"{actual}\n{predicted}"
            images.append(embed_sign_crop(image_reader, error.path, error.box, caption))
        yield Section(title, "" if errors else "None.", galleries=[Gallery("", images)])


def _build_misclassification_section(evaluation: Evaluation, image_reader: ImageReader) -> Section:
    name_by_id = {score.id: score.name for score in evaluation.classes}
    images = []
    for error in evaluation.mistakes[:MAX_GALLERY_IMAGES]:
        caption = (
            f"{name_by_id[error.actual]}\n"
            f"predicted {name_by_id[error.guessed]}, {error.confidence:.0%}"
        )
        if not error.labelled:
            caption += ", rejected"
        images.append(embed_sign_crop(image_reader, error.path, error.box, caption))
    error_count = sum(confusion.images for confusion in evaluation.confusions)
    text = f"The {len(images)} most confident of {error_count:,} top-1 errors."
    return Section(
        "Misclassifications", text if error_count else "None.", galleries=[Gallery("", images)]
    )


def _build_confusion_section(evaluation: Evaluation, tree: Tree) -> Section:
    score_by_id = {score.id: score for score in evaluation.classes}
    class_ids = []
    group_sizes = []
    for top_group in tree:
        group_ids = [
            class_id
            for _, group in walk_tree((top_group,))
            for class_id in get_direct_classes(group)
            if class_id in score_by_id
        ]
        if group_ids:
            class_ids += group_ids
            group_sizes.append(len(group_ids))
    index_by_id = {class_id: index for index, class_id in enumerate(class_ids)}
    counts = np.diag([score_by_id[class_id].images for class_id in class_ids])
    for confusion in evaluation.confusions:
        row = index_by_id[confusion.actual]
        counts[row, index_by_id[confusion.guessed]] = confusion.images
        counts[row, row] -= confusion.images
    names = [score_by_id[class_id].name for class_id in class_ids]
    return Section(
        "Confusion matrix",
        "Classes are in the order of the model's tree, and each group is outlined. "
        "Numbers count the misclassified images.",
        charts=[charts.plot_confusion_matrix(counts, names, group_sizes)],
    )


def _build_size_section(evaluation: Evaluation) -> Section:
    error_rates = {score.title: 1 - score.accuracy for score in evaluation.by_size}
    size_rows = [
        (score.title, f"{score.images:,}", format_percent(score.accuracy))
        for score in evaluation.by_size
    ]
    filter_rows = [
        (score.filter, format_percent(score.coverage), format_percent(score.accuracy))
        for score in evaluation.filters
    ]
    return Section(
        "Size and aspect ratio",
        "A crop filter trades coverage for accuracy.",
        charts=[charts.plot_bars("Top-1 error", _SIZE_AXIS_LABEL, error_rates, as_percent=True)],
        tables=[
            [("longer side", "images", "accuracy"), *size_rows],
            [("filter", "coverage", "accuracy"), *filter_rows],
        ],
    )


def _build_calibration_section(evaluation: Evaluation) -> Section:
    reliability = [(point.confidence, point.accuracy) for point in evaluation.reliability]
    risks = [(point.coverage, point.risk) for point in evaluation.risk_coverage]
    return Section(
        "Calibration",
        "The dotted line is perfect calibration. Low confidences are rare, so their points "
        "scatter. The risk-coverage curve shows what each confidence threshold would give.",
        charts=[
            charts.plot_curves(
                "Reliability: accuracy", "confidence", {"": reliability}, "xy", diagonal=True
            ),
            charts.plot_curves("Risk: error rate if labelled", "coverage", {"": risks}, "xy"),
        ],
    )


def _build_failure_section(failures: Sequence[str]) -> Section:
    table = [("problem",), *((failure,) for failure in failures[:_MAX_LISTED_FAILURES])]
    text = f"{len(failures):,} files or annotations could not be used."
    return Section("Skipped inputs", text, tables=[table])
