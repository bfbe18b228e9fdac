"""Signs, buildings and traffic along a road."""

from __future__ import annotations

import csv
import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import resvg_py
from PIL import Image

from simulator.vehicle import Road

_TEMPLATE_DIRECTORY = Path(__file__).parents[2] / "examples" / "drawings"
with (_TEMPLATE_DIRECTORY / "classes.csv").open(encoding="utf-8") as _file:
    SIGN_CODES = {row["id"]: row["code"] for row in csv.DictReader(_file)}
_MIN_WALL_DISTANCE_M = 7.0


@dataclass(frozen=True, eq=False)
class Sign:
    """`point_m` is east and north; `elevation_m` is the height of the centre above the road."""

    template: str
    point_m: np.ndarray
    facing_rad: float
    elevation_m: float = 2.2
    height_m: float = 0.7

    @property
    def code(self) -> str:
        return SIGN_CODES[self.template]


@dataclass(frozen=True)
class Vehicle:
    """Another vehicle, at `station_m` at time 0. A negative speed is oncoming."""

    station_m: float
    right_m: float
    speed_mps: float


@dataclass(frozen=True, eq=False)
class Scene:
    """`walls_m` has shape (n, 2, 2): both ends of each facade."""

    signs: tuple[Sign, ...]
    walls_m: np.ndarray
    wall_heights_m: np.ndarray
    traffic: tuple[Vehicle, ...]


@cache
def load_template(name: str) -> Image.Image:
    png = resvg_py.svg_to_bytes(svg_path=str(_TEMPLATE_DIRECTORY / f"{name}.svg"), width=128)
    image = Image.open(io.BytesIO(bytes(png))).convert("RGBA")
    return image.crop(image.getbbox())


def generate_signs(rng: np.random.Generator, road: Road, length_m: float) -> tuple[Sign, ...]:
    """Return a pole every 25 to 50 m. A fifth carry two signs, and a fifth have a twin opposite."""
    signs = []
    station_m = rng.uniform(25, 40)
    while station_m < length_m - 5:
        first, second = rng.choice(list(SIGN_CODES), 2, replace=False).tolist()
        right_m = rng.uniform(2.5, 4.5)
        facing_rad = float(road.get_headings(station_m - 8)) + np.pi + rng.normal(0, 0.1)
        height_m = float(rng.choice([0.6, 0.75, 0.9]))
        layout = rng.choice(["single", "stacked", "twin"], p=[0.6, 0.2, 0.2])
        mounts = [(first, right_m, 2.1)]
        if layout == "stacked":
            mounts.append((second, right_m, 2.2 + height_m))
        if layout == "twin":
            mounts.append((first, -right_m - 2.5, 2.1))
        signs += [
            Sign(template, road.get_points(station_m, offset_m), facing_rad, elevation_m, height_m)
            for template, offset_m, elevation_m in mounts
        ]
        station_m += rng.uniform(25, 50)
    return tuple(signs)


def build_scene(rng: np.random.Generator, road: Road, signs: tuple[Sign, ...]) -> Scene:
    """Add facades, at a random density from open country to a street, and traffic."""
    starts_m = np.repeat(np.arange(road.stations_m[0], road.stations_m[-1] - 15, 15), 2)
    offsets_m = rng.uniform(9, 22, len(starts_m)) * np.resize([1, -1], len(starts_m))
    ends_m = starts_m + rng.uniform(8, 15, len(starts_m))
    walls_m = np.stack([road.get_points(end, offsets_m) for end in (starts_m, ends_m)], axis=1)
    clearances_m = np.linalg.norm(walls_m[:, :, None] - road.points_m[::8], axis=-1).min((1, 2))
    is_built = rng.random(len(walls_m)) < rng.uniform(0.2, 0.9)
    walls_m = walls_m[is_built & (clearances_m > _MIN_WALL_DISTANCE_M)]
    traffic = tuple(
        Vehicle(rng.uniform(0, 2.5 * road.stations_m[-1]), -3.2, -rng.uniform(7, 13))
        for _ in range(rng.integers(2, 8))
    )
    return Scene(signs, walls_m, rng.uniform(4, 14, len(walls_m)), traffic)
