"""A drive at constant speed along a winding road, against a featureless background.

The `simulator` package adds scenery, manoeuvres and GPS faults.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from signtree.core.timestamps import format_timestamp
from signtree.geometry.geodesy import enu_to_lon_lat
from signtree.media.video import open_video_writer

ORIGIN = np.array([8.4, 49.0])
FIELD_OF_VIEW = 70.0
_MAX_VISIBLE_DISTANCE_M = 70


@dataclass(frozen=True)
class RoadSign:
    """A sign at `station_m` along the road, `right_m` and `up_m` from the camera's path.

    One that `is_on_vehicle` stays `station_m` ahead of the camera.
    """

    image: Image.Image
    label: str
    station_m: float
    right_m: float
    up_m: float
    height_m: float = 0.7
    is_on_vehicle: bool = False

    @property
    def point_m(self) -> np.ndarray:
        center_m, heading_rad = get_road_pose(self.station_m)
        return center_m + self.right_m * np.array([np.cos(heading_rad), -np.sin(heading_rad)])


def get_road_pose(station_m: float) -> tuple[np.ndarray, float]:
    """Return metres east and north, and the heading in radians. The road winds northwards."""
    point_m = np.array([25 * np.sin(station_m / 120), station_m])
    return point_m, np.arctan(25 / 120 * np.cos(station_m / 120))


@dataclass(frozen=True)
class Drive:
    """`gps_drift_m` is the standard deviation of the receiver's slowly varying error."""

    signs: Sequence[RoadSign]
    length_m: float
    start_utc_s: float
    speed_mps: float = 12
    gps_drift_m: float = 0
    seed: int = 0
    frame_rate_hz: int = 10
    size: tuple[int, int] = (1280, 720)

    def render_frames(self) -> Iterator[tuple[float, Image.Image]]:
        """Yield each frame's time and image. The camera shakes slightly."""
        rng = np.random.default_rng(self.seed)
        width, height = self.size
        focal_px = width / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2))
        ground, sky = (Image.new("RGB", self.size, color) for color in ("#59604f", "#a9c2d8"))
        background = Image.composite(ground, sky, Image.linear_gradient("L").resize(self.size))
        for time_s in np.arange(0, self.length_m / self.speed_mps, 1 / self.frame_rate_hz).tolist():
            camera_m, yaw_rad = get_road_pose(time_s * self.speed_mps)
            yaw_rad += rng.normal(0, 0.002)
            horizon_y = height * 0.6 + rng.normal(0, 2)
            rotation = np.array(
                [[np.cos(yaw_rad), -np.sin(yaw_rad)], [np.sin(yaw_rad), np.cos(yaw_rad)]]
            )
            frame = background.copy()
            for sign in sorted(self.signs, key=lambda sign: -sign.station_m):
                right_m, ahead_m = (
                    (sign.right_m, sign.station_m)
                    if sign.is_on_vehicle
                    else rotation @ (sign.point_m - camera_m)
                )
                if 2 < ahead_m < _MAX_VISIBLE_DISTANCE_M:
                    scale = focal_px / ahead_m * sign.height_m / sign.image.height
                    sprite = sign.image.resize([max(round(n * scale), 1) for n in sign.image.size])
                    left = width / 2 + focal_px * right_m / ahead_m - sprite.width / 2
                    top = horizon_y - focal_px * sign.up_m / ahead_m - sprite.height / 2
                    frame.paste(sprite, (round(left), round(top)), sprite)
            yield time_s, frame

    def get_fixes(self, times_s: np.ndarray) -> np.ndarray:
        """Return the longitudes and latitudes that the receiver reports."""
        rng = np.random.default_rng([self.seed, 1])
        periods_s = rng.uniform(30, 120, (2, 4, 1))
        phases = rng.uniform(0, 7, (2, 4, 1))
        waves = np.sin(2 * np.pi * times_s / periods_s + phases)
        points_m = np.array([get_road_pose(time_s * self.speed_mps)[0] for time_s in times_s])
        return enu_to_lon_lat(points_m + self.gps_drift_m / 2 * waves.sum(axis=1).T, ORIGIN)

    def write_video(self, path: Path) -> Path:
        """Write the video, and beside it a GPX log with one fix per second."""
        with open_video_writer(path, threads=1, start=self.start_utc_s) as writer:
            for time_s, frame in self.render_frames():
                writer.write(np.asarray(frame), time_s)
        times_s = np.arange(-2, self.length_m / self.speed_mps + 2)
        write_gpx(path.with_suffix(".gpx"), self.start_utc_s + times_s, self.get_fixes(times_s))
        return path


def write_gpx(path: Path, timestamps_s: np.ndarray, lon_lat: np.ndarray) -> None:
    points = "".join(
        f'<trkpt lat="{latitude:.8f}" lon="{longitude:.8f}">'
        f"<time>{format_timestamp(timestamp_s)}</time></trkpt>\n"
        for timestamp_s, (longitude, latitude) in zip(timestamps_s.tolist(), lon_lat, strict=True)
    )
    path.write_text(
        '<?xml version="1.0"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
        f"<trk><trkseg>\n{points}</trkseg></trk></gpx>"
    )


def save_geotagged(
    photo: Image.Image,
    path: Path,
    timestamp_s: float,
    lon_lat: np.ndarray,
    field_of_view_deg: float,
) -> None:
    """Save a JPEG with these values in its EXIF. `lon_lat` must be positive."""
    date_time, subseconds = format_timestamp(timestamp_s)[:-1].split(".")
    focal_px = photo.width / 2 / np.tan(np.radians(field_of_view_deg / 2))
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: date_time.replace("-", ":").replace("T", " "),
        ExifTags.Base.SubsecTimeOriginal: subseconds,
        ExifTags.Base.FocalLengthIn35mmFilm: round(
            focal_px / np.hypot(*photo.size) * np.hypot(36, 24)
        ),
    }
    east, north = ((int(x), int(x * 60) % 60, x * 3600 % 60) for x in lon_lat.tolist())
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: north, 3: "E", 4: east}
    path.parent.mkdir(parents=True, exist_ok=True)
    photo.save(path, quality=92, exif=exif)
