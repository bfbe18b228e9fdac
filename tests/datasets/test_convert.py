import os
import subprocess
import sys

import numpy as np
import pytest
from factories import load_example_sign, write_image_folder
from PIL import ExifTags, Image

import signtree
from signtree.datasets.source import read_dataset
from signtree.media.images import read_image

PRIVATE_TEXT = b"private-text"


def write_geotagged_crop(root, suffix, orientation=1, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = PRIVATE_TEXT.decode()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 0.0, 0.0)}
    path = root / "stop" / f"a.{suffix}"
    path.parent.mkdir(parents=True)
    image = load_example_sign("stop").resize((60, 40))
    image.save(path, exif=exif.tobytes(), xmp=PRIVATE_TEXT, comment=PRIVATE_TEXT, **options)
    assert PRIVATE_TEXT in path.read_bytes()
    return path


def convert_one_image(root, format_name):
    assert signtree.convert(root / "in", root / "out", format_name).failures == ()
    (path,) = read_dataset(root / "out").paths
    with open(path, "rb") as file:
        assert PRIVATE_TEXT not in file.read()
    with Image.open(path) as image:
        assert set(image.getexif()) <= {ExifTags.Base.Orientation}
    return read_image(path)


@pytest.mark.parametrize("format_name", ["folders", "coco", "yolo"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif"])
def test_convert_removes_metadata_and_keeps_pixels(tmp_path, format_name, suffix):
    source_path = write_geotagged_crop(tmp_path / "in", suffix)
    assert np.array_equal(convert_one_image(tmp_path, format_name), read_image(source_path))


def test_convert_removes_image_appended_to_progressive_jpeg(tmp_path):
    options = {"progressive": True, "restart_marker_blocks": 1}
    source_path = write_geotagged_crop(tmp_path / "in", "jpg", **options)
    source_path.write_bytes(source_path.read_bytes() * 2)
    assert np.array_equal(convert_one_image(tmp_path, "coco"), read_image(source_path))


@pytest.mark.parametrize(("format_name", "max_mean_error"), [("folders", 0), ("coco", 5)])
def test_convert_keeps_rotated_jpeg_upright(tmp_path, format_name, max_mean_error):
    source_path = write_geotagged_crop(tmp_path / "in", "jpg", orientation=6)
    expected = np.asarray(read_image(source_path), dtype=float)
    assert np.abs(convert_one_image(tmp_path, format_name) - expected).mean() <= max_mean_error


@pytest.mark.parametrize("output_exists", [True, False])
def test_convert_runs_again_after_being_killed(tmp_path, output_exists):
    data = write_image_folder(tmp_path / "in", signs=1, frames=1)
    output_directory = tmp_path / "out"
    if output_exists:
        output_directory.mkdir()
    # `os._exit` skips all cleanup, as SIGKILL does.
    script = (
        "import os, signtree, sys\n"
        "signtree.convert(*sys.argv[1:], on_progress=lambda _: os._exit(9))"
    )
    subprocess.run([sys.executable, "-c", script, data, output_directory, "coco"], check=False)
    assert list(tmp_path.rglob(".*.tmp"))
    assert signtree.convert(data, output_directory, "coco").signs == 4
    assert not list(tmp_path.rglob(".*.tmp"))


def test_convert_keeps_temporary_directory_of_running_process(tmp_path):
    data = write_image_folder(tmp_path / "in", signs=1, frames=1)
    temporary_directory = tmp_path / "out" / f".out.{os.getppid()}.tmp"
    temporary_directory.mkdir(parents=True)
    with pytest.raises(signtree.SigntreeError, match=r"already exists, and contains \.out"):
        signtree.convert(data, tmp_path / "out", "coco")
    assert temporary_directory.exists()
