"""Runs the manual's code blocks, with generated files in place of the paths that they name."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import metadata, version
from pathlib import Path

from factories import CLASSES, EXAMPLES, TEMPLATES, render_street, write_image_folder
from serving import start_server

from signtree.training.recipes.loader import load_recipe

PROJECT_ROOT = EXAMPLES.parent
# `.ci/run` covers these: it creates virtual environments and starts the test suite.
SKIPPED_COMMANDS = ("python3 -m venv .venv", "source .venv/bin/activate", "./scripts/test")
EXTRA_ARGUMENTS = {"torchrun": " --epochs 0.3", "curl": " --fail"}


def extract_code_blocks(page, languages=("sh", "python", "toml")):
    """Return the language and the code of each fenced block in one of `languages`."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in blocks if language in languages]


def write_frame_dataset(directory):
    directory.mkdir()
    lines = ["path,label,x1,y1,x2,y2"]
    for index in range(4):
        left = 40 + 50 * index
        render_street([("no-entry", left, 60, 48)]).save(directory / f"{index}.png")
        lines.append(f"{index}.png,no-entry,{left},60,{left + 48},108")
    (directory / "labels.csv").write_text("\n".join(lines))
    return directory


def create_example_inputs(directory, crop_dataset, model_path, inventory_path):
    """Return the file or directory that each placeholder path in the manual stands for."""
    frame_dataset = write_frame_dataset(directory / "frames")
    class_rows = "".join(f"{class_id},-\n" for class_id in CLASSES)
    (directory / "classes.csv").write_text("id,name\n" + class_rows)
    (directory / "tree.yaml").write_text("groups: [{name: a, classes: [0, 1, 2, 10]}]")
    return {
        **dict.fromkeys(["photos", "more-photos", "new-photos", "crops"], crop_dataset),
        **dict.fromkeys(["frames", "labelled-frames", "streets"], frame_dataset),
        **dict.fromkeys(["signs.signtree", "old.signtree", "new.signtree"], model_path),
        "classes.csv": directory / "classes.csv",
        "tree.yaml": directory / "tree.yaml",
        "new-crops": write_image_folder(directory / "new", {"parking": "parking"}) / "parking",
        "data/gtsrb": write_image_folder(directory / "gtsrb", {"13": "give-way", "14": "stop"}),
        "drawings": TEMPLATES,
        "new-sign.svg": PROJECT_ROOT / "tests/fixtures/new-sign.svg",
        "signs.db": inventory_path,
    }


class CodeBlockRunner(ExitStack):
    """Runs code blocks in the working directory. `stdout` is the last command's output."""

    def __init__(self, example_inputs, run_signtree):
        super().__init__()
        self.stdout = ""
        self._example_inputs = example_inputs
        self._run_signtree = run_signtree
        self._server_address = None
        shutil.copytree(EXAMPLES, "examples")

    def run_block(self, language, code):
        if language == "python":
            exec(code, {})
        elif language == "toml":
            Path("my-recipe.toml").write_text(code)
            load_recipe("my-recipe.toml")
        else:
            for line in re.split(r"\n| && ", code.strip()):
                if line not in SKIPPED_COMMANDS:
                    self._run_command(line.removeprefix(".venv/bin/"))

    def _run_command(self, line):
        program, *arguments = shlex.split(line)
        self._copy_inputs(arguments)
        if program == "pip":
            check_requirement_is_installed(arguments[1])
        elif line.startswith("signtree serve"):
            self._server_address, _ = self.enter_context(start_server(*arguments[1:]))
        elif program == "signtree" and ">" not in arguments:
            result = self._run_signtree(*arguments)
            assert result.status == 0, (line, result.err)
            self.stdout = result.out
        else:
            self._run_in_shell(line + EXTRA_ARGUMENTS.get(program, ""))

    def _copy_inputs(self, arguments):
        for previous, argument in zip([None, *arguments], arguments, strict=False):
            source = self._example_inputs.get(argument)
            if source and previous != "--out" and not Path(argument).exists():
                copy = shutil.copytree if source.is_dir() else shutil.copy
                copy(source, argument)

    def _run_in_shell(self, line):
        line = line.replace("127.0.0.1:8000", str(self._server_address))
        search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": search_path, "no_proxy": "127.0.0.1"}
        result = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, (line, result.stderr)
        self.stdout = result.stdout


def check_requirement_is_installed(requirement):
    """Check that the package is installed, and that signtree defines any requested extras."""
    package, *extras = re.findall(r"[\w.-]+", requirement)
    assert version("signtree" if package == "." else package)
    assert set(extras) <= set(metadata("signtree").get_all("Provides-Extra"))
