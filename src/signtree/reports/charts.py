"""The charts of the HTML reports, each rendered as an embeddable SVG."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogFormatter, PercentFormatter

from signtree.core.arrays import IntArray
from signtree.datasets.audit.results import AspectRatioStatistics, SizeHistograms
from signtree.reports.figures import open_figure
from signtree.reports.page import EmbeddedImage, encode_data_uri

Points = Sequence[tuple[float, float]]
_BLUE = "#0f50aa"
_GRAY = "#8a939c"
_DEFAULT_WIDTH_INCHES = 4.6
_MAX_LABELLED_BARS = 100
_MAX_HORIZONTAL_LABEL_CHARACTERS = 48
_MAX_LABELLED_CLASSES = 250
_MAX_CLASSES_WITH_CELL_COUNTS = 64


def plot_curves(
    title: str,
    x_label: str,
    points_by_name: Mapping[str, Points],
    percent_axes: str = "",
    diagonal: bool = False,
) -> EmbeddedImage:
    """Plot one line per name. `percent_axes` is "x", "y" or "xy"; `diagonal` adds y = x."""

    def draw_axes(axes: Axes) -> None:
        if diagonal:
            axes.plot([0, 1], [0, 1], color=_GRAY, linestyle=":")
        for name, points in points_by_name.items():
            axes.plot(*zip(*points, strict=True), marker=".", label=name)
        if "x" in percent_axes:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        if "y" in percent_axes:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(x_label)
        axes.grid(alpha=0.25)
        if len(points_by_name) > 1:
            axes.legend(frameon=False)

    return _render_chart(title, draw_axes)


def plot_bars(
    title: str, x_label: str, value_by_name: Mapping[str, float], as_percent: bool = False
) -> EmbeddedImage:
    """Plot one bar per name."""
    bar_count = len(value_by_name)

    def draw_axes(axes: Axes) -> None:
        axes.bar(range(bar_count), list(value_by_name.values()), color=_BLUE)
        labels = [name[:24] for name in value_by_name] if bar_count <= _MAX_LABELLED_BARS else []
        rotation = 90 if sum(map(len, labels)) > _MAX_HORIZONTAL_LABEL_CHARACTERS else 0
        axes.set_xticks(range(len(labels)), labels, rotation=rotation, fontsize=8)
        axes.set_xlabel(x_label)
        axes.margins(x=0.01)
        if as_percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    return _render_chart(title, draw_axes, min(max(_DEFAULT_WIDTH_INCHES, 0.2 * bar_count), 12))


def plot_confusion_matrix(
    counts: IntArray, class_names: Sequence[str], group_sizes: Sequence[int]
) -> EmbeddedImage:
    """Plot a row-normalized matrix, and outline diagonal blocks of `group_sizes` classes."""
    class_count = len(class_names)
    side_inches = min(max(3, 0.21 * class_count), 10)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    diagonal_mask = np.eye(class_count, dtype=bool)
    colors = np.where(
        diagonal_mask[..., None],
        colormaps["Blues"](0.8 * fractions),
        colormaps["Reds"](0.15 + 0.7 * PowerNorm(0.4, 0, 1)(fractions)),
    )
    colors[counts == 0] = 1

    def draw_axes(axes: Axes) -> None:
        axes.imshow(colors, interpolation="none")
        font_size = min(8.0, 55 * side_inches / class_count)
        labels = [name[:40] for name in class_names] if class_count <= _MAX_LABELLED_CLASSES else []
        axes.set_yticks(range(len(labels)), labels, fontsize=font_size)
        axes.set_xticks(range(len(labels)), labels, fontsize=font_size, rotation=90)
        axes.set(xlabel="predicted class", ylabel="true class")
        if class_count <= _MAX_CLASSES_WITH_CELL_COUNTS:
            for row, column in np.argwhere((counts > 0) & ~diagonal_mask):
                count = counts[row, column]
                axes.text(column, row, count, ha="center", va="center", fontsize=font_size - 1)
        start = -0.5
        for size in group_sizes:
            axes.add_patch(Rectangle((start, start), size, size, fill=False, edgecolor=_GRAY))
            start += size

    return _render_chart("Confusion matrix", draw_axes, side_inches, side_inches)


def plot_size_histograms(histograms: SizeHistograms) -> EmbeddedImage:
    """Plot the histograms of crop width and height, on a logarithmic axis."""

    def draw_axes(axes: Axes) -> None:
        axes.stairs(histograms.widths, histograms.edges, label="width", linewidth=1.5)
        axes.stairs(histograms.heights, histograms.edges, label="height", linewidth=1.5)
        axes.set(xscale="log", xlabel="pixels")
        axes.xaxis.set_major_formatter(LogFormatter())
        axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2.5, 0.6)))
        axes.legend(frameon=False)

    return _render_chart("Crops by size", draw_axes)


def plot_aspect_ratios(statistics: AspectRatioStatistics) -> EmbeddedImage:
    """Plot a box plot of width / height."""
    keys = ("q1", "med", "q3", "whislo", "whishi", "fliers")
    values = (*statistics.quartiles, *statistics.fences, statistics.outliers)
    box_statistics = dict(zip(keys, values, strict=True))

    def draw_axes(axes: Axes) -> None:
        axes.bxp([box_statistics], widths=0.4, flierprops={"marker": ".", "markeredgecolor": _GRAY})
        axes.set(xticks=[], xlabel="whiskers: the outlier limits")

    return _render_chart("Aspect ratio (width / height)", draw_axes, width_inches=3.2)


def _render_chart(
    title: str,
    draw_axes: Callable[[Axes], object],
    width_inches: float = _DEFAULT_WIDTH_INCHES,
    height_inches: float = 3,
) -> EmbeddedImage:
    buffer = io.BytesIO()
    with open_figure(buffer, "svg", width_inches, height_inches) as figure:
        axes = figure.add_subplot()
        axes.set_title(title, loc="left", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        draw_axes(axes)
    return EmbeddedImage(encode_data_uri(buffer.getvalue(), "svg+xml"), title)
