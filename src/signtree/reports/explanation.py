"""Plots an `Explanation`: the crop, its activation map and a bar chart per stage."""

from __future__ import annotations

import math
import textwrap
from pathlib import Path

from matplotlib.axes import Axes
from PIL import Image

from signtree.inference.explanation import Explanation, Stage
from signtree.reports.figures import open_figure_file

_MAX_IMAGE_SIDE_PX = 600
_MAX_LABEL_LENGTH = 34


def plot_explanation(explanation: Explanation, image: Image.Image, path: Path) -> None:
    stages = explanation.stages
    prediction = explanation.prediction
    # Matplotlib would hold several float copies of a large image.
    image = image.reduce(math.ceil(max(image.size) / _MAX_IMAGE_SIDE_PX))
    with open_figure_file(path, 10, max(5.2, 1.25 * len(stages))) as figure:
        figure.set_layout_engine("constrained")
        figure.suptitle(prediction.verdict, weight="bold")
        columns = figure.subfigures(1, 2, width_ratios=(1, 2.6), squeeze=False)
        image_column, stage_column = columns.flat
        crop_axes, heatmap_axes = image_column.subplots(2, 1)
        _plot_image(crop_axes, image, "crop")
        heatmap_axes.axis("off")
        if explanation.activation is not None:
            title = f"evidence for {_truncate_label(prediction.name)}"
            _plot_image(heatmap_axes, image.convert("L").convert("RGB"), title)
            heatmap_axes.imshow(
                explanation.activation,
                "inferno",
                alpha=0.6,
                extent=(0, image.width, image.height, 0),
                interpolation="bicubic",
            )
        stage_axes = stage_column.subplots(len(stages), squeeze=False).flat
        for axes, stage in zip(stage_axes, stages, strict=True):
            _plot_stage(axes, stage)


def _plot_image(axes: Axes, image: Image.Image, title: str) -> None:
    axes.imshow(image, extent=(0, image.width, image.height, 0))
    axes.set_title(title, fontsize=10)
    axes.axis("off")


def _plot_stage(axes: Axes, stage: Stage) -> None:
    labels = [_truncate_label(name) for name, _ in stage.top]
    probabilities = [probability for _, probability in stage.top]
    bars = axes.barh(range(len(labels)), probabilities, tick_label=labels)
    axes.bar_label(bars, [f"{probability:.1%}" for probability in probabilities], padding=3)
    axes.set(xlim=(0, 1.12), ylim=(2.6, -0.6), xticks=[], frame_on=False)
    axes.tick_params(length=0)
    axes.set_title(stage.title, loc="left", fontsize=10, weight="bold")


def _truncate_label(label: str) -> str:
    return textwrap.fill(label, _MAX_LABEL_LENGTH, max_lines=1, placeholder="…")
