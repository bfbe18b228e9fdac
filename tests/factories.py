"""Small data sets made from the project's own sample signs."""

import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont

from signtree.datasets.templates import read_templates

EXAMPLES = Path(__file__).parent.parent / "examples"
SIGNS = EXAMPLES / "signs"
TEMPLATES = SIGNS.with_name("drawings")
# A catalog of `TEMPLATES` with a tiny encoder, in which the stop sign is an unknown sign.
CATALOG_FIXTURE = Path(__file__).parent / "fixtures/format-2.signtree"
# Ids whose text order, number order and GTSRB meanings all differ.
CLASSES = {"0": "keep-left", "1": "keep-right", "2": "stop", "10": "give-way"}
QUICK_RECIPE = """
epochs = 4
small_start = 0
min_epoch_images = 1280
drawn_epoch_images = 0
batch_size = 32
[network]
size = 24
layers = [[16, 2], [24, 2], [32, 2], [32, 1]]
[optimiser]
warmup_steps = 5
[experts]
shared = 2
epochs = 1
sure = 1
"""


def load_example_sign(name):
    return Image.open(SIGNS / f"{name}.png").convert("RGB")


def render_photo(name, rng):
    rotated = load_example_sign(name).rotate(
        rng.uniform(-8, 8), Image.Resampling.BILINEAR, fillcolor="grey"
    )
    side = int(rng.integers(28, 60))
    return ImageEnhance.Brightness(rotated.resize((side, side))).enhance(rng.uniform(0.5, 1.1))


def render_backing_board(template, text, width_px):
    """Return an RGBA `template` above one line of `text`, on a white board."""
    board = Image.new("RGB", (600, 660), "white")
    draw = ImageDraw.Draw(board)
    draw.rounded_rectangle((12, 12, 588, 648), 30, outline="black", width=10)
    sign = template.resize((450, 450), Image.Resampling.BILINEAR)
    board.paste(sign, (75, 40), sign)
    draw.text((300, 565), text, "black", ImageFont.load_default(110), "mm", stroke_width=3)
    return board.resize((width_px, round(1.1 * width_px)), Image.Resampling.BILINEAR)


def render_zone_board(side_px):
    """Return a 30 km/h zone sign: a white board with a speed-limit disc above the word ZONE."""
    board = Image.new("RGB", (600, 600), "white")
    draw = ImageDraw.Draw(board)
    draw.rounded_rectangle((12, 12, 588, 588), 30, outline="black", width=10)
    draw.ellipse((95, 40, 505, 450), outline="#c1121c", width=56)
    draw.text((300, 245), "30", "black", ImageFont.load_default(200), "mm", stroke_width=5)
    draw.text((300, 515), "ZONE", "black", ImageFont.load_default(120), "mm", stroke_width=3)
    return board.resize((side_px, side_px), Image.Resampling.BILINEAR)


def write_image_folder(root, classes=CLASSES, signs=6, frames=2, seed=0, suffix="png"):
    rng = np.random.default_rng(seed)
    for class_id, name in classes.items():
        (root / class_id).mkdir(parents=True)
        for track in range(signs):
            for frame in range(frames):
                render_photo(name, rng).save(root / class_id / f"{track:05d}_{frame:05d}.{suffix}")
    return root


def rewrite_model(source, target, manifest=None, members=None):
    """Copy a model file with manifest keys or members replaced; a member of None is dropped."""
    with zipfile.ZipFile(source) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    new_manifest = {**json.loads(contents["manifest.json"]), **(manifest or {})}
    contents |= {"manifest.json": json.dumps(new_manifest).encode(), **(members or {})}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            if content is not None:
                archive.writestr(name, content)
    return target


def render_street(placements, size=(480, 320)):
    """Return a plain scene with signs pasted at (name, left, top, side)."""
    gradient = Image.linear_gradient("L").resize(size)
    scene = Image.composite(*(Image.new("RGB", size, c) for c in ("#59604f", "#a9c2d8")), gradient)
    for name, left, top, side in placements:
        template = load_example_template(name).resize((side, side), Image.Resampling.BILINEAR)
        scene.paste(template, (left, top), template)
    return scene


@cache
def load_example_template(name):
    path = next(EXAMPLES.rglob(f"{name}.svg"))
    template = Image.fromarray(read_templates([path])[0])
    return template.crop(template.getbbox())


def render_number_sign(text, margin=0.1, is_led=False, side=96):
    """Return a red-ringed sign in Pillow's default typeface, which is not a training font."""
    canvas_side = 4 * side
    image = Image.new("RGB", (canvas_side,) * 2, "#141414" if is_led else "#7088a0")
    draw = ImageDraw.Draw(image)
    center = (canvas_side / 2,) * 2
    radius = canvas_side / 2 / (1 + 2 * margin)
    draw.circle(center, radius, "#ff2d1e" if is_led else "#c8191e")
    draw.circle(center, 0.78 * radius, "#141414" if is_led else "white")
    font_size = radius * min(1, 1.3 / draw.textlength(text, font_size=100) * 100)
    color = "white" if is_led else "black"
    draw.text(center, text, color, anchor="mm", font_size=font_size, stroke_width=radius / 50)
    return image.reduce(4)
