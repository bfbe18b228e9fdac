"""Super-resolution with a signtree upscaler or an external ONNX graph."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike
from signtree.inference.session import Session, read_graph_file
from signtree.models.archive import MAX_BYTES, read_model

_PROBE_SIZE_PX = (14, 10)
_INTERFACE_REMEDY = (
    "It must take float RGB from 0 to 1, shape (1, 3, height, width), and return a larger image"
)


class Upscaler:
    """Maps an RGB image to a larger one.

    Args:
        source: A model trained with `--task upscale`, a bundled name, or an `.onnx` file.
    """

    def __init__(self, source: PathLike) -> None:
        self._source = source
        self._session = Session(_read_upscaler_graph(source), source)
        # A test run rejects an incompatible graph once, instead of once per image.
        self(Image.new("RGB", _PROBE_SIZE_PX))

    def __call__(self, image: Image.Image) -> Image.Image:
        batch = np.asarray(image, dtype=np.float32).transpose(2, 0, 1)[None] / 255
        try:
            output = self._session(np.ascontiguousarray(batch))[0]
        except SigntreeError as error:
            raise SigntreeError(self._source, error.problem, _INTERFACE_REMEDY) from error
        shape = np.shape(output)
        if len(shape) != 4 or shape[:2] != (1, 3) or shape[3] <= image.width:
            problem = f"turns {batch.shape} into {shape}"
            raise SigntreeError(self._source, problem, _INTERFACE_REMEDY)
        pixels = (np.nan_to_num(output[0]) * 255).round().clip(0, 255)
        return Image.fromarray(pixels.astype(np.uint8).transpose(1, 2, 0))


def _read_upscaler_graph(source: PathLike) -> bytes:
    if Path(source).suffix.lower() == ".onnx":
        return read_graph_file(Path(source), MAX_BYTES)
    archive = read_model(source, "upscale")
    return archive.members[archive.get_graph().member]
