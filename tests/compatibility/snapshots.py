"""Snapshots of signtree's public interfaces, taken through the API, the CLI and files only.

`released/` holds these snapshots as version 0.1.0 (commit 3ace43c) produced them. To record a new
one, run this file with that version on `PYTHONPATH`: `python snapshots.py NAME`.
"""

import csv
import dataclasses
import inspect
import io
import json
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import typing
import zipfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import click
import httpx
import msgspec
import onnxruntime
import safetensors.numpy
import yaml
from PIL import Image

import signtree

RELEASED = Path(__file__).resolve().with_name("released")
EXAMPLES = RELEASED.parents[2] / "examples"
FIXTURES = RELEASED.parents[1] / "fixtures"
STREET_IMAGE = EXAMPLES / "street.jpg"
DRIVE_VIDEO = EXAMPLES / "drive.mp4"
STOP_IMAGE = EXAMPLES / "signs/stop.png"
CLASSIFIER_FIXTURE = FIXTURES / "format-1.signtree"
FINDER_FIXTURE = FIXTURES / "format-1-finder.signtree"
# Public by name in 0.1.0, but left out of its API reference.
UNDOCUMENTED_MEMBERS = {
    "Classifier": {"__init__", "detector"},
    "Tracker": {"look", "add", "wait", "idle"},
}
CONSTRUCTIBLE_CLASSES = {"Camera", "Group", "Grouping", "SignClass"}
SMALL_RECIPE = """
epochs = 1
min_epoch_images = 64
batch_size = 16
small_start = 0
[network]
size = 16
[experts]
epochs = 1
[first_pass]
layers = [[8, 2], [8, 2]]
"""


def run_command(*arguments):
    """Run `python -m signtree` in this process, require exit status 0, and return stdout."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    argv = ["signtree", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            runpy.run_module("signtree", run_name="__main__")
        except SystemExit as system_exit:
            exit_status = system_exit.code
        else:
            exit_status = 0
    # Unlike 0.1.0, `train` exits with 1 after a run as short as those in these tests.
    is_undertrained = exit_status == 1 and "model is unusable" in stderr.getvalue()
    assert not exit_status or is_undertrained, (argv, stderr.getvalue())
    return stdout.getvalue()


def parse_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def parse_csv_header(text):
    return next(csv.reader(io.StringIO(text)))


def list_field_paths(value, prefix=""):
    """Return the sorted dotted paths of all object keys in the JSON `value`."""
    paths = set()
    if isinstance(value, dict):
        for key, child in value.items():
            paths.add(prefix + key)
            paths.update(list_field_paths(child, f"{prefix}{key}."))
    elif isinstance(value, list):
        for child in value:
            paths.update(list_field_paths(child, prefix))
    return sorted(paths)


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def describe_signature(function):
    """Return the positional parameters in order, and each parameter's default."""
    positional = []
    defaults = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self":
            continue
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            positional.append(name)
        if parameter.default is parameter.empty:
            defaults[name] = "<required>"
        elif isinstance(parameter.default, str | int | float | None):
            defaults[name] = parameter.default
        else:
            defaults[name] = "<optional>"
    return {"positional": positional, "defaults": defaults}


def describe_class(name, public_class):
    description = {"fields": [], "properties": [], "methods": {}}
    if dataclasses.is_dataclass(public_class):
        description["fields"] = [field.name for field in dataclasses.fields(public_class)]
    elif issubclass(public_class, msgspec.Struct):
        description["fields"] = list(public_class.__struct_fields__)
    if name in CONSTRUCTIBLE_CLASSES:
        description["constructor"] = describe_signature(public_class)
    for member_name, member in inspect.getmembers(public_class):
        is_constructor = member_name == "__init__" and not description["fields"]
        is_private = member_name.startswith("_") and not is_constructor
        if is_private or member_name in UNDOCUMENTED_MEMBERS.get(name, ()):
            continue
        if inspect.isfunction(member):
            description["methods"][member_name] = describe_signature(member)
        elif isinstance(member, property):
            description["properties"].append(member_name)
    bases = [base.__name__ for base in public_class.__mro__[1:]]
    description["bases"] = [base for base in bases if base in [*signtree.__all__, "Exception"]]
    return description


def snapshot_api(directory):
    snapshot = {}
    for name in sorted(signtree.__all__):
        member = getattr(signtree, name)
        if typing.get_origin(member):  # A type alias has no signature.
            continue
        is_class = inspect.isclass(member)
        snapshot[name] = describe_class(name, member) if is_class else describe_signature(member)
    return snapshot


def describe_parameter(parameter):
    info = parameter.to_info_dict()
    description = {"required": parameter.required, "nargs": parameter.nargs}
    if info["default"] is not None:
        description["default"] = info["default"]
    if "choices" in info["type"]:
        description["choices"] = sorted(info["type"]["choices"])
    return description


def snapshot_commands(directory):
    with mock.patch.object(click.Group, "main", autospec=True) as group_main:
        run_command()
    group = group_main.call_args.args[0]
    context = click.Context(group)
    snapshot = {}
    for name in group.list_commands(context):
        parameters = group.get_command(context, name).params
        arguments = [item for item in parameters if isinstance(item, click.Argument)]
        snapshot[name] = {
            "arguments": [describe_parameter(argument) for argument in arguments],
            "options": {
                flag: describe_parameter(option)
                for option in parameters
                if isinstance(option, click.Option)
                for flag in [*option.opts, *option.secondary_opts]
            },
        }
    return snapshot


def write_crop_dataset(directory):
    """Write 4 classes of 6 crops each. Class 17 includes a duplicate and a mislabelled crop."""
    names = {"13": "give-way", "14": "stop", "17": "no-entry", "38": "keep-right"}
    for class_id, name in names.items():
        (directory / class_id).mkdir(parents=True)
        image = Image.open(EXAMPLES / f"signs/{name}.png").convert("RGB")
        for index, stem in enumerate("abcdef"):
            rotated = image.resize((64, 64)).rotate(3 * index)
            rotated.save(directory / class_id / f"{stem}.png")
    shutil.copy(directory / "17/a.png", directory / "17/g.png")
    shutil.copy(EXAMPLES / "signs/keep-left.png", directory / "17/h.png")
    return directory


def write_frame_dataset(directory):
    """Write the sample street with 2 correct boxes, a wrong label and a box without a sign."""
    directory.mkdir()
    shutil.copy(STREET_IMAGE, directory)
    (directory / "labels.csv").write_text(
        "path,label,x1,y1,x2,y2\n"
        "street.jpg,13,707,149,765,204\n"
        "street.jpg,17,240,238,282,276\n"
        "street.jpg,17,705,217,765,277\n"
        "street.jpg,38,20,20,60,60\n"
    )
    return directory


def snapshot_predictions(directory):
    def predict(*arguments):
        rows = parse_jsonl(run_command(*arguments, "--format", "jsonl", "--top", 1))
        return [row | {"path": Path(row["path"]).name} for row in rows]

    # The released `de` is bundled as `convnet`.
    released_de = ("--model", "convnet")
    released_gtsrb = ("--model", FIXTURES / "released-gtsrb.signtree")
    released_models = (*released_de, "--finder", FIXTURES / "released-finder.signtree")
    return {
        "classify de": predict("classify", EXAMPLES / "signs", *released_de),
        "classify gtsrb": predict("classify", EXAMPLES / "signs", *released_gtsrb),
        "classify fixture": predict("classify", EXAMPLES / "signs", "--model", CLASSIFIER_FIXTURE),
        "detect image": predict("detect", STREET_IMAGE, *released_models),
        # The changelog's upgrade step: 0.1.0 searched every frame in full.
        "detect video": predict("detect", DRIVE_VIDEO, *released_models, "--fps", 1000),
    }


def snapshot_prediction_fields(directory):
    coco = json.loads(run_command("detect", STREET_IMAGE, "--format", "coco"))
    frames = run_command("detect", DRIVE_VIDEO, "--every-frame", "--fps", 2, "--format", "jsonl")
    run_command("detect", STREET_IMAGE, "--format", "yolo", "--out", directory / "yolo")
    return {
        "classify csv": parse_csv_header(run_command("classify", STOP_IMAGE, "--format", "csv")),
        "detect csv": parse_csv_header(run_command("detect", STREET_IMAGE, "--format", "csv")),
        "detect coco": list_field_paths(coco),
        "detect every frame": list_field_paths(parse_jsonl(frames)),
        "detect yolo files": list_files(directory / "yolo"),
    }


def snapshot_dataset_fields(directory):
    def list_json_fields(*arguments):
        return list_field_paths(json.loads(run_command(*arguments, "--json")))

    def read_header(name):
        return parse_csv_header((directory / name).read_text())

    crops = write_crop_dataset(directory / "crops")
    frames = write_frame_dataset(directory / "frames")
    recipe = directory / "small.toml"
    recipe.write_text('base = "audit"\nepochs = 1\nmin_epoch_images = 64\nbatch_size = 16')
    for dataset_format in ("folders", "coco", "yolo"):
        output_path = directory / dataset_format
        run_command("convert", frames, "--format", dataset_format, "--out", output_path)
    run_command("synthesize", EXAMPLES / "drawings", "--per-class", 1, "--out", directory / "new")
    (coco_path,) = (directory / "coco/annotations").iterdir()
    probabilities = ["--model", "gtsrb", "--probabilities", directory / "probabilities.csv"]
    audit_options = ["--recipe", recipe, "--threads", 1, "--out", directory / "exclude.csv"]
    # The fixture's ids are not GTSRB's, so the two models disagree and `differences` has entries.
    (directory / "map.csv").write_text("data,model\n13,0\n14,1\n17,2\n38,10\n")
    class_map = ["--class-map", directory / "map.csv"]
    return {
        "evaluate crops": list_json_fields("evaluate", crops, *probabilities),
        "evaluate frames": list_json_fields("evaluate", frames),
        "probabilities csv": read_header("probabilities.csv"),
        "compare": list_json_fields("compare", "gtsrb", CLASSIFIER_FIXTURE, crops, *class_map),
        "audit": list_json_fields("audit", crops, *audit_options),
        "audit csv": read_header("exclude.csv"),
        "hierarchy": list_json_fields("hierarchy", crops, "--out", directory / "tree.yaml"),
        "tree yaml": list_field_paths(yaml.safe_load((directory / "tree.yaml").read_text())),
        "convert folders files": list_files(directory / "folders"),
        "convert sources csv": read_header("folders/sources.csv"),
        "convert coco files": list_files(directory / "coco"),
        "convert coco": list_field_paths(json.loads(coco_path.read_text())),
        "convert yolo files": list_files(directory / "yolo"),
        "convert yolo": sorted(yaml.safe_load((directory / "yolo/data.yaml").read_text())),
        "synthesize files": list_files(directory / "new"),
        "synthesize classes csv": read_header("new/classes.csv"),
    }


def describe_graph(session):
    return {
        "inputs": [f"{tensor.name} {tensor.type}" for tensor in session.get_inputs()],
        "outputs": [f"{tensor.name} {tensor.type}" for tensor in session.get_outputs()],
        "metadata": sorted(session.get_modelmeta().custom_metadata_map),
    }


def describe_model_file(path):
    with zipfile.ZipFile(path) as archive:
        names = sorted(archive.namelist())
        manifest = json.loads(archive.read("manifest.json"))
        description = {"members": names, "manifest": list_field_paths(manifest)}
        description["roles"] = sorted({graph["role"] for graph in manifest["graphs"]})
        for name in names:
            if name.endswith(".safetensors"):
                description[name] = sorted(safetensors.numpy.load(archive.read(name)))
    return description


def snapshot_model_files(directory):
    crops = write_crop_dataset(directory / "crops")
    frames = write_frame_dataset(directory / "frames")
    recipe = directory / "small.toml"
    recipe.write_text(SMALL_RECIPE)
    tree = directory / "tree.yaml"
    tree.write_text("groups: [{name: a, classes: [13, 14]}, {name: b, classes: [17, 38]}]")
    arguments_by_task = {
        "classify": [crops, "--recipe", recipe, "--hierarchy", tree],
        "detect": [frames, "--recipe", "finder", "--epochs", 0.002],
        "upscale": [crops, "--recipe", "upscaler", "--epochs", 0.002],
    }
    snapshot = {}
    for task, arguments in arguments_by_task.items():
        path = directory / f"{task}.signtree"
        options = ["--task", task, "--out", path, "--json", "--threads", 1]
        output = json.loads(run_command("train", *arguments, *options))
        run_command("export", path, "--out", path.with_suffix(".onnx"))
        info = json.loads(run_command("info", path, "--json"))
        assert output["manifest"] == info
        snapshot[task] = describe_model_file(path)
        assert list_field_paths(info) == snapshot[task]["manifest"]
        snapshot[task]["train json"] = sorted(output)
        snapshot[task]["export"] = describe_graph(
            onnxruntime.InferenceSession(path.with_suffix(".onnx"))
        )
        snapshot[task]["started from"] = (info["training"]["init"] or {}).get("name")
    return snapshot


def snapshot_inventory_exports(directory):
    inventory = shutil.copy(RELEASED / "drive.db", directory)
    for suffix in ("csv", "geojson", "osm"):
        run_command("export", inventory, "--out", directory / f"signs.{suffix}")
    nodes = ElementTree.parse(directory / "signs.osm").getroot().iter("node")
    return {
        "csv": parse_csv_header((directory / "signs.csv").read_text(encoding="utf-8-sig")),
        "geojson": json.loads((directory / "signs.geojson").read_text(encoding="utf-8")),
        "osm": [node.attrib | {tag.get("k"): tag.get("v") for tag in node} for node in nodes],
    }


@contextmanager
def start_server(inventory):
    command = [sys.executable, "-m", "signtree", "serve", str(inventory), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"http://[\d.]+:\d+", line) for line in process.stderr)
            base_url = next(filter(None, matches))[0]
            with httpx.Client(base_url=base_url, trust_env=False, timeout=120) as client:
                yield client
        finally:
            process.terminate()


def snapshot_http(directory):
    crop = {"content": STOP_IMAGE.read_bytes()}
    street = {"content": STREET_IMAGE.read_bytes()}
    requests = {
        "GET /": {},
        "GET /review": {},
        "POST /api/classify?top=3": crop,
        "POST /api/classify": {"files": {"file": STOP_IMAGE.read_bytes()}},
        "POST /api/classify?top=1": {"content": b"not an image"},
        "POST /api/classify?top=0": crop,
        "POST /api/detect?top=3&min_score=0.5": street,
        "POST /api/explain?box=707&box=149&box=765&box=204": street,
        "GET /api/signs?limit=50&after_confidence=0&after_id=0": {},
        "GET /api/signs/1": {},
        "GET /api/signs/1/crop": {},
        "GET /api/signs/1/frame": {},
        "GET /api/signs/1/near": {},
        "POST /api/signs/1/confirm": {},
        "POST /api/signs/1/relabel": {"json": {"label": "DE:206"}},
        "POST /api/signs/1/delete": {},
        "POST /api/undo": {},
        "GET /api/inventory": {},
    }
    snapshot = {}
    with start_server(shutil.copy(RELEASED / "drive.db", directory)) as client:
        for request, body in requests.items():
            response = client.request(*request.split(), **body)
            media_type = response.headers["content-type"].split(";")[0]
            snapshot[request] = {"status": response.status_code, "media type": media_type}
            if media_type == "application/json":
                snapshot[request]["fields"] = list_field_paths(response.json())
        snapshot["class name"] = client.get("/api/classes").json()["DE:206"]
        snapshot["openapi status"] = client.get("/openapi.json").status_code
    return snapshot


SNAPSHOT_FUNCTIONS = {
    "api": snapshot_api,
    "commands": snapshot_commands,
    "predictions": snapshot_predictions,
    "prediction_fields": snapshot_prediction_fields,
    "dataset_fields": snapshot_dataset_fields,
    "model_files": snapshot_model_files,
    "inventory_exports": snapshot_inventory_exports,
    "http": snapshot_http,
}


def format_snapshot(value, depth=0):
    """Return JSON with one line for each entry of the top two levels."""
    if depth == 2 or not isinstance(value, dict | list) or not value:
        return json.dumps(value)
    if isinstance(value, dict):
        items = [f"{json.dumps(k)}: {format_snapshot(v, depth + 1)}" for k, v in value.items()]
        brackets = "{}"
    elif isinstance(value[0], dict):
        items = [json.dumps(item) for item in value]
        brackets = "[]"
    else:
        return json.dumps(value)
    body = ",\n".join("  " * (depth + 1) + item for item in items)
    return f"{brackets[0]}\n{body}\n{'  ' * depth}{brackets[1]}"


if __name__ == "__main__":
    for snapshot_name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as temporary_directory:
            recorded = SNAPSHOT_FUNCTIONS[snapshot_name](Path(temporary_directory))
        (RELEASED / f"{snapshot_name}.json").write_text(format_snapshot(recorded) + "\n")
