"""`explain`: shows how a model classified a crop."""

from __future__ import annotations

import os
from pathlib import Path

from signtree.core.extras import require_extra
from signtree.core.paths import PathLike
from signtree.inference.explanation import Explanation, explain_crop
from signtree.media.images import ChannelOrder, ImageSource, check_channels, read_image
from signtree.models.archive import read_model
from signtree.models.registry import DEFAULT_MODEL


def explain(
    image: ImageSource,
    model: PathLike = DEFAULT_MODEL,
    *,
    out: PathLike | None = None,
    channels: ChannelOrder = "rgb",
    overwrite: bool = False,
) -> Explanation:
    """Classify one crop, and report each stage's output and the class activation map.

    Args:
        image: A crop of one sign: a file, a Pillow image or a uint8 array.
        model: A `.signtree` file, or the name of a bundled model.
        out: An image file to plot the explanation to.
        channels: The channel order of an array: "rgb", or "bgr" for OpenCV's.
        overwrite: Whether to replace an existing `out`.

    Returns:
        The prediction, the top outputs of each stage, and the activation map.

    Raises:
        SigntreeError: `image` or `model` is unreadable, or `out` cannot be written.
    """
    check_channels(channels)
    require_extra("tools", "explain")
    from signtree.reports.explanation import plot_explanation
    from signtree.reports.figures import check_figure_path

    if out is not None:
        check_figure_path(Path(out), overwrite)
    archive = read_model(model)
    rgb_image = read_image(image, channels)
    path = os.fspath(image) if isinstance(image, str | os.PathLike) else None
    explanation = explain_crop(archive, rgb_image, path)
    if out is not None:
        plot_explanation(explanation, rgb_image, Path(out))
    return explanation
