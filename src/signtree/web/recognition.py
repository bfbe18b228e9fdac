"""The routes that run the models on an uploaded image."""

from __future__ import annotations

import io
import math
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import anyio
import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response
from PIL import Image
from starlette.datastructures import UploadFile

import signtree
from signtree.core.errors import SigntreeError
from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.inference.decoding import Prediction
from signtree.inference.defaults import MIN_SCORE
from signtree.inference.detections import Detection
from signtree.media.frames import Frame
from signtree.media.images import read_upload

MAX_UPLOAD_PIXELS = 64_000_000
_MAX_PREVIEW_SIDE_PX = 2000
T = TypeVar("T")


async def _read_upload_bytes(request: Request) -> bytes:
    """Return the request's body, or the one file of a multipart form."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return await request.body()
    async with request.form(max_files=1, max_fields=10) as form:
        for value in form.values():
            if isinstance(value, UploadFile):
                return await value.read()
    raise SigntreeError("the form", "has no file", "Attach one image")


Upload = Annotated[bytes, Depends(_read_upload_bytes)]
TopCount = Annotated[int, Query(ge=1, le=1000)]
BoxQuery = Annotated[list[float] | None, Query(min_length=4, max_length=4)]


def build_recognition_router(
    model_source: PathLike, finder: PathLike, threads: int | None
) -> APIRouter:
    router = APIRouter()
    model = signtree.load(model_source, finder=finder, threads=1)
    model.detector.load_finder()
    # One image per core gives the highest throughput, and bounds the memory.
    limiter = anyio.CapacityLimiter(resolve_thread_count(threads))
    matplotlib_lock = threading.Lock()

    async def process_upload(content: bytes, process: Callable[[Image.Image], T]) -> T:
        def decode_and_process() -> T:
            return process(read_upload(io.BytesIO(content), MAX_UPLOAD_PIXELS))

        return await anyio.to_thread.run_sync(decode_and_process, limiter=limiter)

    @router.post("/classify")
    async def classify_crop(upload: Upload, top: TopCount = 3) -> Prediction:
        """Classify the sign in a crop."""
        return await process_upload(upload, lambda image: model.classify(image, top=top)[0])

    @router.post("/detect")
    async def detect_signs(
        upload: Upload, top: TopCount = 3, min_score: float = MIN_SCORE
    ) -> list[Detection]:
        """Detect and classify the signs in a photo."""
        return await process_upload(
            upload, lambda image: model.detect(image, top=top, min_score=min_score)
        )

    @router.post("/preview", response_class=Response)
    async def render_preview(upload: Upload) -> Response:
        """The upright image as a small JPEG. The header `Image-Size` has its full size."""
        return await process_upload(upload, _encode_preview)

    @router.post("/explain", response_class=Response)
    async def explain_prediction(upload: Upload, box: BoxQuery = None) -> Response:
        """Draw the explanation of a crop, or of a box in a photo, as a PNG."""

        def render_explanation(image: Image.Image) -> bytes:
            crop = _crop_box(image, box) if box else image
            with matplotlib_lock, tempfile.TemporaryDirectory() as directory:
                output_path = Path(directory, "explanation.png")
                signtree.explain(crop, model_source, out=output_path)
                return output_path.read_bytes()

        return Response(await process_upload(upload, render_explanation), media_type="image/png")

    return router


def _encode_preview(image: Image.Image) -> Response:
    headers = {"Image-Size": f"{image.width}x{image.height}"}
    # An integer factor is several times faster than resampling to an exact size.
    image = image.reduce(math.ceil(max(image.size) / _MAX_PREVIEW_SIDE_PX))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return Response(buffer.getvalue(), headers=headers, media_type="image/jpeg")


def _crop_box(image: Image.Image, box: list[float]) -> Image.Image:
    """Return the region that detection classifies for `box`."""
    x1, y1, x2, y2 = box
    if not (0 <= x1 < x2 <= image.width and 0 <= y1 < y2 <= image.height):
        problem = f"is {box}, which is not inside the {image.width}x{image.height} image"
        raise SigntreeError("box", problem, "Give x1, y1, x2 and y2")
    return Frame(image).crop_sign(np.array(box))
