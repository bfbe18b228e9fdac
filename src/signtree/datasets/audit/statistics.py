"""Class counts, and the distributions of crop size and aspect ratio."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.datasets.audit.data import AuditData
from signtree.datasets.audit.results import AspectRatioStatistics, ClassCount, SizeHistograms
from signtree.geometry.crop_filter import CropFilter, fit_aspect_range

_HISTOGRAM_EDGE_COUNT = 25


def count_classes(data: AuditData) -> tuple[ClassCount, ...]:
    """Return each class's number of physical signs, and of images in each split."""
    classes = data.dataset.classes
    labels = data.dataset.labels
    image_counts = np.zeros((len(classes), len(data.split_names)), dtype=int)
    np.add.at(image_counts, (labels, data.split_indices), 1)
    track_labels = np.unique(data.merged_track_ids * len(classes) + labels) % len(classes)
    sign_counts = np.bincount(track_labels, minlength=len(classes))
    class_counts = []
    for label, sign_class in enumerate(classes):
        split_counts = zip(data.split_names, image_counts[label].tolist(), strict=True)
        class_counts.append(
            ClassCount(
                id=sign_class.id,
                name=sign_class.name,
                images=int(image_counts[label].sum()),
                signs=int(sign_counts[label]),
                parts={split: count for split, count in split_counts if split},
            )
        )
    return tuple(class_counts)


def compute_size_histograms(sizes: FloatArray) -> SizeHistograms:
    """Return histograms of the widths and heights in `sizes`, on a logarithmic scale."""
    exact_edges = np.geomspace(sizes.min(), sizes.max() + 1, _HISTOGRAM_EDGE_COUNT)
    edges = np.unique(exact_edges.round().astype(int))
    width_counts, _ = np.histogram(sizes[:, 0], edges)
    height_counts, _ = np.histogram(sizes[:, 1], edges)
    return SizeHistograms(
        tuple(edges.tolist()), tuple(width_counts.tolist()), tuple(height_counts.tolist())
    )


def compute_aspect_statistics(sizes: FloatArray) -> AspectRatioStatistics:
    """Return the box plot of width / height, with the shape filter's range as its fences."""
    aspect_ratios = sizes[:, 0] / sizes[:, 1]
    fences = fit_aspect_range(sizes)
    outliers = aspect_ratios[CropFilter("shape", fences).is_aspect_outlier(sizes)].astype(float)
    return AspectRatioStatistics(
        quartiles=tuple(np.quantile(aspect_ratios, [0.25, 0.5, 0.75]).tolist()),
        fences=fences,
        outliers=tuple(np.unique(outliers.round(2)).tolist()),
    )
