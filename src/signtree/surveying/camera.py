"""What `--camera` says about the camera and the signs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from signtree.core.errors import SigntreeError
from signtree.core.text import read_text
from signtree.geometry.cameras import CAMERA_MODELS

MAX_FIELD_OF_VIEW_DEG = 170
_PROJECTION_PATTERN = f"^({'|'.join(CAMERA_MODELS)})\\Z"


class Camera(Struct, frozen=True, forbid_unknown_fields=True):
    """Values that a survey takes as given. Those left at None are estimated from the footage.

    Attributes:
        field_of_view: Degrees across the upright image.
        direction: Degrees clockwise from straight ahead.
        sign_size: A usual sign's height in metres.
        gps_error: The receiver's error in metres.
        projection: "pinhole", "fisheye" or "equirectangular".
    """

    field_of_view: Annotated[float, Meta(ge=5, le=MAX_FIELD_OF_VIEW_DEG)] | None = None
    direction: Annotated[float, Meta(ge=-360, le=360)] | None = None
    sign_size: Annotated[float, Meta(ge=0.1, le=3)] = 0.7
    gps_error: Annotated[float, Meta(gt=0, le=50)] = 3.0
    projection: Annotated[str, Meta(pattern=_PROJECTION_PATTERN)] | None = None


def read_camera(path: Path) -> Camera:
    codec = msgspec.json if path.suffix.lower() == ".json" else msgspec.toml
    try:
        camera: Camera = codec.decode(read_text(path), type=Camera, strict=False)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        keys = ", ".join(Camera.__struct_fields__)
        raise SigntreeError(
            path, f"is not a valid camera file ({error})", f"Write TOML or JSON with any of {keys}"
        ) from error
    return camera
