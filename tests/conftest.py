import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from factories import QUICK_RECIPE, TEMPLATES, load_example_template, write_image_folder
from playwright.sync_api import sync_playwright
from road import FIELD_OF_VIEW, Drive, RoadSign

import signtree
from signtree.cli.app import main


@pytest.fixture(scope="session")
def bundled():
    return signtree.load()


@pytest.fixture(scope="session")
def real_data():
    if "SIGNTREE_DATA" not in os.environ:
        pytest.skip("SIGNTREE_DATA is not set")
    return Path(os.environ["SIGNTREE_DATA"])


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    return write_image_folder(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def quick_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "quick.toml"
    path.write_text(QUICK_RECIPE)
    return path


@pytest.fixture(scope="session")
def toy_model(toy_data, quick_recipe, tmp_path_factory):
    output_path = tmp_path_factory.mktemp("model") / "toy.signtree"
    return signtree.train(toy_data, output_path, recipe=quick_recipe, device="cpu").path


@pytest.fixture(scope="session")
def drawn_model(quick_recipe, tmp_path_factory):
    output_path = tmp_path_factory.mktemp("drawn") / "drawn.signtree"
    return signtree.train(None, output_path, drawings=TEMPLATES, recipe=quick_recipe, epochs=6).path


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["signtree", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture(scope="session")
def drive():
    """Two signs on a pole, a pair across the road and a single sign, with empty frames between."""
    road_signs = [
        RoadSign(load_example_template("give-way"), "13", 30, 3.5, 1.8),
        RoadSign(load_example_template("keep-right"), "38", 30, 3.5, 1.0),
        RoadSign(load_example_template("no-entry"), "17", 95, 3.5, 1.0),
        RoadSign(load_example_template("no-entry"), "17", 95, -5, 1.0),
        RoadSign(load_example_template("parking"), "314", 160, 3, 1.0, height_m=0.9),
    ]
    return Drive(road_signs, 165, start_utc_s=1_700_000_000, speed_mps=14, size=(640, 360))


@pytest.fixture(scope="session")
def drive_video(drive, tmp_path_factory):
    return drive.write_video(tmp_path_factory.mktemp("drive") / "drive.mp4")


@pytest.fixture(scope="session")
def surveyed(drive_video):
    camera = signtree.Camera(field_of_view=FIELD_OF_VIEW)
    return signtree.survey(drive_video, drive_video.with_name("signs.db"), camera=camera).path


@pytest.fixture
def inventory(surveyed, tmp_path):
    with signtree.Inventory(shutil.copy(surveyed, tmp_path)) as inventory_copy:
        yield inventory_copy
