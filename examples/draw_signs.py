"""Render the sample crops in `examples/signs`."""

from __future__ import annotations

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

RED = "#c4161c"
BLUE = "#1552a2"
WHITE = "#f4f4f4"
BLACK = "#1a1a1a"
YELLOW = "#f5b800"
CANVAS_SIZE_PX = 480
CENTER_PX = 240
SUPERSAMPLING = 5


def render_background(with_post: bool = True) -> Image.Image:
    size = (CANVAS_SIZE_PX, CANVAS_SIZE_PX)
    sky = Image.new("RGB", size, "#9cc0e0")
    hedge = Image.new("RGB", size, "#55704a")
    image = Image.composite(hedge, sky, Image.linear_gradient("L").resize(size))
    if with_post:
        ImageDraw.Draw(image).rectangle([226, CENTER_PX, 254, CANVAS_SIZE_PX], "#8a8d90")
    return image


def add_text(image: Image.Image, text: str, font_size_px: int, color: str) -> Image.Image:
    font = ImageFont.load_default(font_size_px)
    center = (CENTER_PX, CENTER_PX)
    ImageDraw.Draw(image).text(center, text, color, font, "mm", stroke_width=font_size_px // 30)
    return image


def render_disc(rim_color: str, face_color: str) -> Image.Image:
    image = render_background()
    for radius_px, color in ((200, WHITE), (194, rim_color), (146, face_color)):
        ImageDraw.Draw(image).circle((CENTER_PX, CENTER_PX), radius_px, color)
    return image


def render_no_entry() -> Image.Image:
    image = render_disc(RED, RED)
    ImageDraw.Draw(image).rectangle([85, 205, 395, 275], WHITE)
    return image


def render_arrow(direction: complex) -> Image.Image:
    """Render a mandatory-direction sign. Points are complex numbers, x + yj."""
    half_outline = [-155 + 27j, 55 + 27j, 25 + 85j, 80 + 85j, 165]
    outline = half_outline + [point.conjugate() for point in reversed(half_outline)]
    rotated = [point * direction / abs(direction) for point in outline]
    vertices = [(CENTER_PX + point.real, CENTER_PX + point.imag) for point in rotated]
    image = render_disc(BLUE, BLUE)
    ImageDraw.Draw(image).polygon(vertices, WHITE)
    return image


def render_polygon(
    side_count: int, rotation_deg: int, layers: list[tuple[int, str]], center_y: int = CENTER_PX
) -> Image.Image:
    """Render concentric regular polygons. `layers` holds each one's radius and colour."""
    image = render_background()
    for radius_px, color in layers:
        circle = (CENTER_PX, center_y, radius_px)
        ImageDraw.Draw(image).regular_polygon(circle, side_count, rotation_deg, color)
    return image


def main() -> None:
    images = {
        "give-way": render_polygon(3, 180, [(245, WHITE), (233, RED), (150, WHITE)], center_y=185),
        "keep-left": render_arrow(-1 + 1j),
        "keep-right": render_arrow(1 + 1j),
        "no-entry": render_no_entry(),
        "parking": add_text(render_polygon(4, 0, [(275, WHITE), (262, BLUE)]), "P", 380, WHITE),
        "priority-road": render_polygon(4, 45, [(210, BLACK), (204, WHITE), (128, YELLOW)]),
        "sky": render_background(with_post=False),
        "speed-limit-50": add_text(render_disc(RED, WHITE), "50", 200, BLACK),
        "stop": add_text(render_polygon(8, 0, [(215, WHITE), (202, RED)]), "STOP", 135, WHITE),
    }
    for name, image in images.items():
        output_path = Path(__file__).parent / "signs" / f"{name}.png"
        image.reduce(SUPERSAMPLING).save(output_path, optimize=True)


if __name__ == "__main__":
    main()
