"""Procedural roadside images: backgrounds for synthetic signs, and non-sign samples."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from signtree.core.arrays import ByteArray
from signtree.media.preprocessing import resize_square
from signtree.training.synthesis.procedural_signs import Color, draw_random_symbol

_SIDE_PX = 64


def generate_backgrounds(count: int, photos: ByteArray, rng: np.random.Generator) -> ByteArray:
    """Return `count` images that show no sign, at the size of `photos`.

    Unless `photos` is empty, a third are patches from their borders, so that the camera's image
    statistics do not predict the label.
    """
    indices = rng.integers(len(photos), size=count // 3).tolist() if len(photos) else []
    patches = [_crop_border_patch(photos[index], rng) for index in indices]
    scenes = [_generate_scene(rng) for _ in range(count - len(patches))]
    return np.stack([resize_square(image, photos.shape[1]) for image in patches + scenes])


def _crop_border_patch(photo: ByteArray, rng: np.random.Generator) -> Image.Image:
    """Return a corner or a strip along one edge, which excludes the sign's symbol."""
    height, width = (len(photo) * rng.uniform([0.08, 0.15], [0.25, 1])).astype(int) + 1
    return Image.fromarray(np.rot90(photo, int(rng.integers(4)))[:height, :width])


def _generate_scene(rng: np.random.Generator) -> Image.Image:
    """Return a texture with random overlays, and sometimes a sign-like object."""
    image = _generate_value_noise(rng) if rng.random() < 0.55 else _generate_fractal_noise(rng)
    overlay_choice = rng.random()
    if overlay_choice < 0.15:
        _draw_polylines(ImageDraw.Draw(image), rng)
    elif overlay_choice < 0.35:
        image = _overlay_grid_pattern(image, rng)
    draw = ImageDraw.Draw(image)
    for _ in range(int(rng.random() ** 2.5 * 14)):
        _draw_random_shape(draw, rng)
    object_choice = rng.random()
    if object_choice < 0.15:
        _draw_wheel(draw, rng)
    elif object_choice < 0.25:
        center = rng.uniform(22, 42, 2).tolist()
        radius_px = rng.uniform(6, 26)
        draw.circle(center, radius_px, _sample_color(rng, saturated_probability=1))
    elif object_choice < 0.35:
        radius_px = rng.uniform(14, 30)
        color = _sample_color(rng, saturated_probability=0.5)
        draw_random_symbol(draw, _SIDE_PX / 2, radius_px, color, rng)
    return image.filter(ImageFilter.GaussianBlur(1.5 * rng.random() ** 2))


def _sample_color(rng: np.random.Generator, saturated_probability: float = 0.15) -> Color:
    """Return a nearly gray color or, with `saturated_probability`, any color."""
    spread = 140 if rng.random() < saturated_probability else 25
    red, green, blue = (rng.uniform(10, 245) + rng.uniform(-spread, spread, 3)).clip(0, 255)
    return int(red), int(green), int(blue)


def _generate_value_noise(rng: np.random.Generator) -> Image.Image:
    """Blend two colors by value noise of a random frequency and orientation."""
    log_grid_size = rng.uniform(1, 6) + rng.uniform(-1, 1.5, 2) ** 3 / 1.5
    column_count, row_count = (2**log_grid_size + 1).astype(int)
    noise = Image.fromarray(rng.integers(256, size=(row_count, column_count), dtype=np.uint8))
    first = Image.new("RGB", (_SIDE_PX, _SIDE_PX), _sample_color(rng))
    second = Image.new("RGB", (_SIDE_PX, _SIDE_PX), _sample_color(rng))
    second = Image.blend(first, second, min(1.0, rng.uniform(0, 1.5) ** 2))
    mask = noise.resize((2 * _SIDE_PX, 2 * _SIDE_PX), Image.Resampling.BICUBIC)
    mask = mask.rotate(rng.choice([0, rng.uniform(0, 180)]), Image.Resampling.BILINEAR)
    return Image.composite(first, second, ImageOps.crop(mask, _SIDE_PX // 2))


def _generate_fractal_noise(rng: np.random.Generator) -> Image.Image:
    """Return colored noise with a power-law spectrum, like foliage, gravel or asphalt."""
    x_frequency, y_frequency = np.meshgrid(np.fft.rfftfreq(_SIDE_PX), np.fft.fftfreq(_SIDE_PX))
    frequency = np.hypot(x_frequency, y_frequency * rng.uniform(0.5, 2))
    amplitude = (frequency + 0.02) ** -rng.uniform(0.3, 2)
    # The spectrum of white noise is white, so it is sampled directly.
    spectrum = rng.random((4, *amplitude.shape, 2), dtype=np.float32) - np.float32(0.5)
    noise = np.fft.irfft2(spectrum.view(np.complex64)[..., 0] * amplitude.astype(np.float32))
    luminance, *tints = (noise - noise.mean(axis=(1, 2), keepdims=True)) / noise.std()
    blend = np.tanh((luminance + rng.normal(0, 0.7)) * rng.uniform(0.2, 2)) / 2 + 0.5
    colors = [_sample_color(rng, saturated_probability=0.3), _sample_color(rng)]
    first, second = np.array(colors, np.float32)[..., None, None]
    pixels = first + blend * ((second - first) * min(1.0, rng.uniform(0.1, 1.5)))
    pixels += np.stack(tints) * (14 * rng.random() ** 2)
    return Image.fromarray(np.dstack([*pixels.clip(0, 255).astype(np.uint8)]))


def _draw_polylines(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    """Draw thin, roughly parallel lines, like twigs, wires, curbs or road markings."""
    color = _sample_color(rng)
    mean_angle_rad = rng.uniform(0, np.pi)
    angle_sigma_rad = rng.random() ** 2
    for _ in range(int(2 ** rng.uniform(0, 5.5))):
        angles_rad = mean_angle_rad + rng.normal(0, angle_sigma_rad, 6)
        path = np.stack([np.cos(angles_rad), np.sin(angles_rad)], axis=1).cumsum(axis=0) * 18
        points = path - path.mean(axis=0) + rng.uniform(0, _SIDE_PX, 2)
        draw.line(points.ravel().tolist(), color, int(1 + 4 * rng.random() ** 4))


def _overlay_grid_pattern(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Overlay a regular pattern, like bricks, roof tiles, windows or a fence."""
    y, x = np.indices((_SIDE_PX, _SIDE_PX)) * 1.0
    shear = rng.normal(0, 0.35, 2)
    cell_width, cell_height = 2 ** rng.uniform(2, [6.5, 4.5])
    rows = (y + shear[0] * x) / cell_height
    columns = (x + shear[1] * y / 2) / cell_width + np.floor(rows) * rng.choice([0, 0.5])
    inside = (rows % 1 > rng.uniform(0.1, 0.5)) & (columns % 1 > rng.uniform(0, 0.4))
    mask = Image.fromarray((inside * rng.uniform(80, 255)).astype(np.uint8))
    fill = Image.new("RGB", image.size, _sample_color(rng, saturated_probability=0.4))
    return Image.composite(fill, image, mask)


def _draw_random_shape(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    x, y = rng.uniform(0, _SIDE_PX, 2)
    half_width, half_height = 2 ** rng.uniform(0.5, 5.5, 2)
    box = [x - half_width, y - half_height, x + half_width, y + half_height]
    shape_index = rng.integers(4)
    if shape_index == 0:
        draw.rectangle(box, _sample_color(rng))
    elif shape_index == 1:
        draw.ellipse(box, _sample_color(rng))
    elif shape_index == 2:
        points = rng.uniform(-20, _SIDE_PX + 20, 6).tolist()
        draw.polygon(points, _sample_color(rng))
    else:
        points = rng.uniform(-20, _SIDE_PX + 20, 4).tolist()
        draw.line(points, _sample_color(rng), int(rng.integers(1, 6)))


def _draw_wheel(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    center = rng.uniform(27, 37, 2)
    tire_radius_px = rng.uniform(18, 32)
    tire_color = (int(rng.integers(5, 60)),) * 3
    rim_color = (int(rng.integers(90, 230)),) * 3
    draw.circle(center.tolist(), tire_radius_px, tire_color)
    rim_radius_px = tire_radius_px * rng.uniform(0.55, 0.8)
    rim_width_px = int(rng.uniform(1, rim_radius_px))
    draw.circle(center.tolist(), rim_radius_px, outline=rim_color, width=rim_width_px)
    for angle_rad in np.linspace(0, 2 * np.pi, rng.integers(6, 13)) + rng.random():
        spoke_end = center + rim_radius_px * np.array([np.cos(angle_rad), np.sin(angle_rad)])
        draw.line([*center, *spoke_end], rim_color, 3)
