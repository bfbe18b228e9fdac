"""Camera models: pixels to rays and back. A new projection is one file and one registry entry."""

from signtree.geometry.cameras.base import CameraModel, compute_edge_rays
from signtree.geometry.cameras.equirectangular import EquirectangularCamera
from signtree.geometry.cameras.fisheye import FisheyeCamera
from signtree.geometry.cameras.hints import CameraHints
from signtree.geometry.cameras.pinhole import PinholeCamera

CAMERA_MODELS: dict[str, type[CameraModel]] = {
    "pinhole": PinholeCamera,
    "fisheye": FisheyeCamera,
    "equirectangular": EquirectangularCamera,
}

__all__ = [
    "CAMERA_MODELS",
    "CameraHints",
    "CameraModel",
    "EquirectangularCamera",
    "FisheyeCamera",
    "PinholeCamera",
    "compute_edge_rays",
]
