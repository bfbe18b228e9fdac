"""Render the sample street as an image and as a video with a GPX track.

Needs the `train` and `video` extras. World coordinates are in metres: x to the right, y above the
camera, and z ahead.
"""

from __future__ import annotations

import io
from datetime import datetime, timedelta, timezone
from pathlib import Path

import gpxpy.gpx
import numpy as np
import resvg_py
from PIL import Image, ImageDraw, ImageFilter

from signtree.media.video import open_video_writer

EXAMPLES = Path(__file__).parent
WIDTH_PX = 960
HEIGHT_PX = 540
HORIZON_PX = 300
FOCAL_LENGTH_PX = 900
SUPERSAMPLING = 2
# Each sign's template, and its x, y and z.
SIGNS = [
    ("parking.svg", 4.2, 0.9, 23),
    ("drawings/no-entry.svg", -4.6, 0.9, 19),
    ("drawings/give-way.svg", 3.4, 1.6, 12),
    ("drawings/keep-right.svg", 3.4, 0.7, 12),
]
SIGN_WIDTH_M = 0.8
GROUND_Y_M = -1.4
START_TIME = datetime(2026, 6, 1, 12, tzinfo=timezone.utc)
METRES_PER_DEGREE_LATITUDE = 111_250
SPEED_M_PER_S = 9
FRAME_RATE = 15
FRAME_COUNT = 24


def render_street(camera_z_m: float) -> Image.Image:
    size = (WIDTH_PX * SUPERSAMPLING, HEIGHT_PX * SUPERSAMPLING)
    haze = Image.new("RGB", size, "white")
    sky = Image.new("RGB", size, "#6fa3d6")
    image = Image.composite(haze, sky, Image.linear_gradient("L").resize(size))
    canvas = ImageDraw.Draw(image)
    rng = np.random.default_rng(0)

    def project_point(x: float, y: float, z: float) -> tuple[float, float]:
        scale = FOCAL_LENGTH_PX / max(z - camera_z_m, 0.5)
        return SUPERSAMPLING * (WIDTH_PX / 2 + x * scale), SUPERSAMPLING * (HORIZON_PX - y * scale)

    def draw_ground_strip(left: float, right: float, near: float, far: float, color: str) -> None:
        corners = [(left, near), (right, near), (right, far), (left, far)]
        canvas.polygon([project_point(x, GROUND_Y_M, z) for x, z in corners], color)

    def draw_tree(x: float, z: int) -> None:
        canvas.line([project_point(x, GROUND_Y_M, z), project_point(x, 2, z)], "#4a3b2c", 400 // z)
        for _ in range(900):
            leaf_center = rng.normal([x, 2.8], 0.9)
            color = tuple((rng.uniform(0.6, 1.2) * np.array([62, 104, 48])).astype(int))
            vertices = rng.normal(leaf_center, 0.25, (3, 2))
            canvas.polygon([project_point(leaf_x, leaf_y, z) for leaf_x, leaf_y in vertices], color)

    canvas.rectangle((0, HORIZON_PX * SUPERSAMPLING, *size), "#6d8f4e")
    draw_ground_strip(-3.8, 2.4, 0, 900, "#5c5e63")
    for z in range(0, 150, 8):
        draw_ground_strip(-0.8, -0.68, z, z + 3, "#dddddd")
    for z in range(170, 24, -5):
        for side in (-1, 1):
            draw_tree(side * rng.uniform(10, 16), z)
    for _, x, y, z in SIGNS:
        post = [project_point(x - 0.03, y, z), project_point(x + 0.03, GROUND_Y_M, z)]
        canvas.rectangle(post, "#8d9196")
    for template, x, y, z in SIGNS:
        width_px = round(SUPERSAMPLING * FOCAL_LENGTH_PX * SIGN_WIDTH_M / (z - camera_z_m))
        png = resvg_py.svg_to_bytes(svg_path=str(EXAMPLES / template), width=width_px)
        sign = Image.open(io.BytesIO(bytes(png))).convert("RGBA")
        center_x, center_y = project_point(x, y, z)
        origin = (round(center_x - sign.width / 2), round(center_y - sign.height / 2))
        image.paste(sign, origin, sign)
    return image.reduce(SUPERSAMPLING).filter(ImageFilter.GaussianBlur(0.5))


def write_gpx(path: Path) -> None:
    """Write a track due north from an arbitrary location."""
    segment = gpxpy.gpx.GPXTrackSegment()
    for time_s in range(-1, 4):
        latitude = round(51 + SPEED_M_PER_S * time_s / METRES_PER_DEGREE_LATITUDE, 7)
        time = START_TIME + timedelta(seconds=time_s)
        segment.points.append(gpxpy.gpx.GPXTrackPoint(latitude, 10, time=time))
    track = gpxpy.gpx.GPXTrack()
    track.segments.append(segment)
    gpx = gpxpy.gpx.GPX()
    gpx.tracks.append(track)
    path.write_text(gpx.to_xml())


def main() -> None:
    render_street(0).save(EXAMPLES / "street.jpg", quality=88)
    write_gpx(EXAMPLES / "drive.gpx")
    step_m = SPEED_M_PER_S / FRAME_RATE
    with open_video_writer(EXAMPLES / "drive.mp4", 1, start=START_TIME.timestamp()) as writer:
        for index in range(FRAME_COUNT):
            writer.write(np.asarray(render_street(index * step_m - 10)), index / FRAME_RATE)


if __name__ == "__main__":
    main()
