"""A column ray caster for the ground, facades and skyline, with signs and traffic as sprites."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from simulator.lens import Lens
from simulator.scene import Scene, Sign, load_template
from simulator.vehicle import Road, to_unit_vectors

CAMERA_HEIGHT_M = 1.4
_BACKGROUND_WIDTH_PX = 256
_TEXTURE_SIZE = 512
_AZIMUTH_COUNT = 768
_GROUND, _WALL, _SKYLINE = range(3)
_GROUND_TEXELS_PER_M = 6
_WALL_TEXELS_PER_M = 8
# Beyond this distance the ground's texture would alias, and the skyline is drawn instead.
_GROUND_RANGE_M = 30
_MAX_SPRITE_DISTANCE_M = 70


@dataclass(frozen=True, eq=False)
class CameraPose:
    point_m: np.ndarray
    yaw_rad: float
    pitch_rad: float

    def to_camera_frame(self, points_m: np.ndarray, elevations_m: np.ndarray) -> np.ndarray:
        offsets_m = points_m - self.point_m
        right = offsets_m @ to_unit_vectors(self.yaw_rad + np.pi / 2)
        ahead = offsets_m @ to_unit_vectors(self.yaw_rad)
        down = CAMERA_HEIGHT_M - elevations_m
        cosine = np.cos(self.pitch_rad)
        sine = np.sin(self.pitch_rad)
        return np.stack([right, down * cosine + ahead * sine, ahead * cosine - down * sine], -1)


@cache
def _build_texture_atlas() -> np.ndarray:
    """Return the ground, wall and skyline textures as one flat array of packed RGBX texels."""
    rng = np.random.default_rng(0)
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(_TEXTURE_SIZE)] * 2))
    spectrum = np.exp(-((frequencies / 0.09) ** 2)) / (frequencies + 0.02)
    noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=(3, *spectrum.shape))) * spectrum).real
    noise = noise[..., None] / noise.std()
    rows = np.arange(_TEXTURE_SIZE)[:, None, None] - _TEXTURE_SIZE / 2
    tree_cover = np.clip((14 - rows) / 5 + noise[_SKYLINE], 0, 1)
    sky = [165, 190, 215] + noise[_WALL]
    textures = [
        [98, 100, 98] + 9 * noise[_GROUND],
        [150, 138, 120] + 26 * noise[_WALL],
        sky + tree_cover * ([78, 98, 74] + 12 * noise[_GROUND] * (rows > 0) - sky),
    ]
    texels = np.pad(np.clip(textures, 0, 255).astype(np.uint8), [(0, 0)] * 3 + [(0, 1)])
    return texels.view(np.uint32).ravel()


class Renderer:
    """`has_overlays` adds a bonnet and a burnt-in caption."""

    def __init__(self, scene: Scene, road: Road, lens: Lens, has_overlays: bool) -> None:
        self._scene = scene
        self._road = road
        self._lens = lens
        self._has_overlays = has_overlays
        width, height = lens.size
        step = width / _BACKGROUND_WIDTH_PX / (2 if lens.projection == "equirectangular" else 1)
        pixels = np.meshgrid(np.arange(step / 2, width, step), np.arange(step / 2, height, step))
        x, y, z = np.moveaxis(lens.to_rays(np.stack(pixels, axis=-1)), -1, 0).astype(np.float32)
        azimuths = np.arctan2(x, z)
        self._slopes = np.clip(-y / np.hypot(x, z), -50, 50)
        # The first-order change of each pixel's slope with the camera's pitch.
        self._pitch_gains = np.cos(azimuths) * np.minimum(1 + self._slopes**2, 4)
        self._azimuths = np.linspace(azimuths.min(), azimuths.max(), _AZIMUTH_COUNT)
        self._columns = np.searchsorted(self._azimuths, azimuths).clip(0, _AZIMUTH_COUNT - 1)

    def render_frame(self, pose: CameraPose, time_s: float) -> Image.Image:
        background, wall_distances_m = self._render_background(pose)
        image = background.resize(self._lens.size, Image.Resampling.BILINEAR)
        sprites = [(sign.point_m, sign) for sign in self._scene.signs]
        for vehicle in self._scene.traffic:
            station_m = vehicle.station_m + vehicle.speed_mps * time_s
            if self._road.stations_m[0] < station_m < self._road.stations_m[-1]:
                sprites.append((self._road.get_points(station_m, vehicle.right_m), None))
        sprites.sort(key=lambda sprite: -np.hypot(*(sprite[0] - pose.point_m)))
        for point_m, sign in sprites:
            east_m, north_m = point_m - pose.point_m
            azimuth = (np.arctan2(east_m, north_m) - pose.yaw_rad + np.pi) % (2 * np.pi) - np.pi
            visible_range_m = np.interp(azimuth, self._azimuths, wall_distances_m)
            if np.hypot(east_m, north_m) > min(visible_range_m, _MAX_SPRITE_DISTANCE_M):
                continue
            if abs(azimuth) > self._azimuths[-1] + 0.5:
                continue
            if sign:
                self._draw_sign(image, pose, sign)
            else:
                facing_rad = np.arctan2(-east_m, -north_m)
                self._draw_sprite(
                    image, pose, _build_vehicle_sprite(), point_m, facing_rad, 0.8, 1.6
                )
        if self._has_overlays:
            width, height = image.size
            draw = ImageDraw.Draw(image)
            draw.ellipse([-0.1 * width, 0.86 * height, 1.1 * width, 1.4 * height], "#30343a")
            draw.text((0.03 * width, 0.02 * height), f"REC 12:00:{time_s:04.1f}  CAM-1  N49 E8")
        return image

    def _render_background(self, pose: CameraPose) -> tuple[Image.Image, np.ndarray]:
        directions = to_unit_vectors(self._azimuths + pose.yaw_rad)
        distances_m, wall_offsets_m, wall_heights_m = self._cast_rays(pose.point_m, directions)

        def expand_columns(column_values: np.ndarray) -> np.ndarray:
            return column_values.astype(np.float32).take(self._columns)

        slopes = self._slopes + np.float32(pose.pitch_rad) * self._pitch_gains
        hit_heights_m = CAMERA_HEIGHT_M + expand_columns(distances_m) * slopes
        is_wall = (hit_heights_m >= 0) & (hit_heights_m < expand_columns(wall_heights_m))
        is_ground = ~is_wall & (slopes < -CAMERA_HEIGHT_M / _GROUND_RANGE_M)
        ranges = -CAMERA_HEIGHT_M * _GROUND_TEXELS_PER_M / np.minimum(slopes, -1e-3)
        east, north = (pose.point_m * _GROUND_TEXELS_PER_M % _TEXTURE_SIZE).tolist()
        skyline_texels_per_rad = 3 * _TEXTURE_SIZE / (2 * np.pi)
        u = expand_columns((self._azimuths + pose.yaw_rad) * skyline_texels_per_rad)
        v = np.clip(slopes * skyline_texels_per_rad, -255, 255) + _TEXTURE_SIZE / 2
        np.copyto(u, east + ranges * expand_columns(directions[:, 0]), where=is_ground)
        np.copyto(v, north + ranges * expand_columns(directions[:, 1]), where=is_ground)
        np.copyto(u, expand_columns(wall_offsets_m * _WALL_TEXELS_PER_M), where=is_wall)
        np.copyto(v, hit_heights_m * _WALL_TEXELS_PER_M, where=is_wall)
        layers = _SKYLINE - is_wall * np.int32(_SKYLINE - _WALL) - is_ground * np.int32(_SKYLINE)
        columns, rows = (np.floor(axis).astype(np.int32) & (_TEXTURE_SIZE - 1) for axis in (u, v))
        texels = _build_texture_atlas().take(
            (layers * _TEXTURE_SIZE + rows) * _TEXTURE_SIZE + columns
        )
        image = Image.frombytes("RGB", texels.shape[::-1], texels.tobytes(), "raw", "RGBX")
        return image, distances_m

    def _cast_rays(self, origin_m: np.ndarray, directions: np.ndarray) -> list[np.ndarray]:
        """Return the nearest wall's distance, texture offset and height for each direction."""
        walls_m = self._scene.walls_m
        if not len(walls_m):
            return [np.full(len(directions), value) for value in (1e4, 0.0, 0.0)]
        starts = ((walls_m[:, 0] - origin_m) @ [1, 1j]).astype(np.complex64)
        edges = ((walls_m[:, 1] - walls_m[:, 0]) @ [1, 1j]).astype(np.complex64)
        rays = (directions @ [1, 1j]).astype(np.complex64)[:, None]
        determinants = (rays.conj() * edges).imag + 1e-9
        distances_m = (starts.conj() * edges).imag / determinants
        fractions = (starts.conj() * rays).imag / determinants
        distances_m[(distances_m < 0) | (fractions < 0) | (fractions > 1)] = 1e4
        nearest = distances_m.argmin(axis=1)
        hits = np.arange(len(rays)), nearest
        is_hit = distances_m[hits] < 1e4
        offsets_m = 17.0 * nearest + is_hit * fractions[hits] * np.abs(edges)[nearest]
        return [distances_m[hits], offsets_m, is_hit * self._scene.wall_heights_m[nearest]]

    def _draw_sign(self, image: Image.Image, pose: CameraPose, sign: Sign) -> None:
        sprite = load_template(sign.template)
        if (pose.point_m - sign.point_m) @ to_unit_vectors(sign.facing_rad) < 0:
            sprite = _build_sign_back(sign.template)
        pole_height_m = min(sign.elevation_m, 2.1) - sign.height_m / 2
        location = sign.point_m, sign.facing_rad
        self._draw_sprite(image, pose, _POLE, *location, pole_height_m / 2, pole_height_m)
        self._draw_sprite(image, pose, sprite, *location, sign.elevation_m, sign.height_m)

    def _draw_sprite(
        self,
        image: Image.Image,
        pose: CameraPose,
        sprite: Image.Image,
        point_m: np.ndarray,
        facing_rad: float,
        elevation_m: float,
        height_m: float,
    ) -> None:
        """Paste `sprite` into the box spanned by the projected midpoints of its four edges."""
        half_width_m = height_m / 2 * sprite.width / sprite.height
        across_m = half_width_m * to_unit_vectors(facing_rad + np.pi / 2)
        points_m = point_m + np.outer([-1, 1, 0, 0], across_m)
        elevations_m = elevation_m + height_m / 2 * np.array([0, 0, -1, 1])
        pixels = self._lens.to_pixels(pose.to_camera_frame(points_m, elevations_m))
        if np.isnan(pixels).any():
            return
        shifts_px = [0]
        if self._lens.projection == "equirectangular":
            pixels[:, 0] = np.unwrap(pixels[:, 0], period=image.width)
            shifts_px = [-image.width, 0, image.width]
        left, top = np.round(pixels.min(axis=0)).astype(int).tolist()
        right, bottom = np.round(pixels.max(axis=0)).astype(int).tolist()
        if not (0 < right - left < image.width and 0 < bottom - top < image.height):
            return
        for shift_px in shifts_px:
            if right + shift_px > 0 and left + shift_px < image.width:
                resized = sprite.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
                image.paste(resized, (left + shift_px, top), resized)


_POLE = Image.new("RGBA", (1, 25), "#85888b")


@cache
def _build_sign_back(template: str) -> Image.Image:
    back = Image.new("RGBA", load_template(template).size, "#7d8083")
    back.putalpha(load_template(template).getchannel("A"))
    return back


@cache
def _build_vehicle_sprite() -> Image.Image:
    sprite = Image.new("RGBA", (48, 40))
    draw = ImageDraw.Draw(sprite)
    draw.rounded_rectangle([0, 0, 47, 35], 6, "#c8c8c0")
    draw.rectangle([6, 4, 41, 15], "#20262c")
    for left in (3, 35):
        draw.rectangle([left, 21, left + 9, 25], "#fff8d0")
        draw.rectangle([left, 32, left + 9, 39], "#101010")
    return sprite
