"""Mutate the files that our parsers read, and report every exception but `SigntreeError`.

    python tests/fuzzing.py --seconds 60

Each case is seeded by its target and index, and has a time and memory limit.
"""

import argparse
import json
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

import signtree
from signtree.datasets.source import DatasetSource
from signtree.reports.summaries import summarize_model
from signtree.surveying.camera import read_camera
from signtree.taxonomy.classes import SignClass
from signtree.taxonomy.tree_file import format_tree, read_tree
from signtree.telemetry.logs import read_log
from signtree.training.recipes.loader import load_recipe

TIMEOUT_S = 3
MAX_MEMORY_BYTES = 3_000_000_000
FIXTURES = Path(__file__).with_name("fixtures")
SPECIAL_TOKENS = rb"""0 -1 1e99 1e999 -1e999 1e-320 nan NaN inf 0.0 99999999999999999999
null true ~ [] {} "" "\u0000" "\ud800" "\UFFFFFFFF" .. / . \
* &a *a ! ? : , ; " < ]]> &#0; &amp; [[]] 24:61:61
0001-01-01T00:00:00+23:00"""
REPLACEMENTS = [
    *SPECIAL_TOKENS.split(),
    *(b"", b" ", b"\0", b"\n", b"\r", b"\xff", "\u0663\u00b2".encode()),
    *(b"9" * 5000, b"a" * 5000, b"[" * 5000, b"<a>" * 5000, b"1" * 50_000 + b"x", b" " * 50_000),
]
TOKEN = re.compile(rb'"[^"\n]*"|[\w.+-]+|[^\w\s]')


def mutate_text(content, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        tokens = [match.span() for match in TOKEN.finditer(content)] or [(0, 0)]
        start, end = rng.choice(tokens)
        other_start, other_end = rng.choice(tokens)
        choices = [
            (8, rng.choice(REPLACEMENTS)),
            (2, b'"' + rng.choice(REPLACEMENTS) + b'"'),
            (3, content[other_start:other_end]),
            (1, content[start : max(end, other_end)][:200] * rng.choice([2, 300])),
            (1, rng.randbytes(end - start)),
        ]
        weights, texts = zip(*choices, strict=True)
        end = max(end, other_end) if rng.random() < 0.08 else end
        content = content[:start] + rng.choices(texts, weights)[0] + content[end:]
    return content


def read_all_splits(directory):
    source = DatasetSource(directory)
    for split_name in source.splits:
        boxes = source.read(split_name).boxes
        assert not np.isinf(boxes).any()


def read_track(directory):
    track = read_log(next(directory.glob("log.*"))).track
    assert np.isfinite(track.lon_lat).all()
    assert track.is_covered(track.timestamps_s).all()


def round_trip_tree(directory):
    classes = [SignClass(class_id, class_id) for class_id in ("1", "2", "stop")]
    tree = read_tree(next(directory.glob("tree.*")), classes)
    (directory / "again.yaml").write_text(
        format_tree(tree, classes, as_json=False), encoding="utf-8"
    )
    assert len(read_tree(directory / "again.yaml", classes)) == len(tree)


def run_model(fixture, directory):
    path = directory / "m.signtree"
    if not path.exists():
        with (
            zipfile.ZipFile(FIXTURES / fixture) as source,
            zipfile.ZipFile(path, "w") as target_archive,
        ):
            for name in source.namelist():
                target_archive.writestr(
                    name, (directory / name).read_bytes() if "json" in name else source.read(name)
                )
    manifest = signtree.info(path)
    image = directory / "a.png"
    summarize_model("m", manifest)
    if manifest.task == "classify":
        signtree.load(path, threads=1, filter="both").classify(image)
    else:
        signtree.load(FIXTURES / CLASSIFIER, threads=1, finder=path).detect(image)
    signtree.export(path, directory / "m.onnx")


def read_manifest(fixture):
    with zipfile.ZipFile(FIXTURES / fixture) as archive:
        return {"manifest.json": json.dumps(json.loads(archive.read("manifest.json")))}


CLASSIFIER = "format-1.signtree"
FINDER = "format-1-finder.signtree"
BOX = {"xmin": 4, "ymin": 5, "xmax": 30, "ymax": 31}
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 64, "height": 48}],
    "categories": [{"id": 3, "name": "stop"}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [4, 5, 20, 21]}],
}
MTSD = {"width": 64, "height": 48, "ispano": False, "objects": [{"label": "stop", "bbox": BOX}]}
VOC_BOX = "".join(f"<{tag}>{value}</{tag}>" for tag, value in BOX.items())
VOC = f"""<annotation><filename>a.png</filename><size><width>64</width><height>48</height></size>
<object><name>stop</name><bndbox>{VOC_BOX}</bndbox></object></annotation>"""
CVAT = """<annotations><image name="a.png" width="64" height="48">
<box label="stop" xtl="4" ytl="5" xbr="30" ybr="31" rotation="3"/>
<polygon label="stop" points="4,5;30,5;9,31"/><ellipse label="stop" cx="20" cy="20" rx="9" ry="8"/>
</image></annotations>"""
LABELME = {
    "imagePath": "a.png",
    "imageWidth": 64,
    "imageHeight": 48,
    "shapes": [
        {"label": "stop", "points": [[20, 20], [30, 31]], "shape_type": shape_type}
        for shape_type in ("rectangle", "circle")
    ],
}
GPX_POINTS = "".join(
    f'<trkpt lat="49.000{index}" lon="8.4"><ele>1</ele>'
    f"<time>2024-05-31T12:00:0{index}Z</time></trkpt>"
    for index in range(2)
)
SRT_CUES = "".join(
    f"{index + 1}\n00:00:0{index},000 --> 00:00:0{index + 1},000\n2024-05-31 14:00:0{index}.000\n"
    f"[latitude: 49.000{index}] [longitude: 8.4000]\n\n"
    for index in range(2)
)
TREE = [
    {"name": "a", "classes": ["1"], "also": ["stop"], "groups": [{"name": "b", "classes": ["2"]}]},
    {"name": "c", "classes": ["stop"]},
]
# Each target's valid files, and the function that reads them.
TARGETS = {
    "coco": ({"train.json": json.dumps(COCO)}, read_all_splits),
    "voc": ({"b.xml": VOC, "ImageSets/Main/train.txt": "b\n"}, read_all_splits),
    "yolo": (
        {
            "data.yaml": "path: .\ntrain: [list.txt]\nval: Train\nnames:\n  0: stop\n",
            "list.txt": "./a.png\n",
            "a.txt": "0 0.5 0.5 0.2 0.2\n0 0.1 0.1 0.4 0.1 0.4 0.4\n",
            "Train/1/c.txt": "0 0.5 0.5 0.2 0.2\n",
        },
        read_all_splits,
    ),
    "cvat": ({"annotations.xml": CVAT}, read_all_splits),
    "labelme": ({"a.json": json.dumps(LABELME)}, read_all_splits),
    "gtsdb": ({"gt.txt": "a.png;4;5;30;31;14\n"}, read_all_splits),
    "gtsrb": (
        {
            "Train.csv": "Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n4,5,30,31,1,Train/1/c.png\n",
            "classes.csv": "id,name,code,speed_limit\n1,Limit,DE:274-30,30\n",
        },
        read_all_splits,
    ),
    "mtsd": ({"annotations/a.json": json.dumps(MTSD), "splits/train.txt": "a\n"}, read_all_splits),
    "table": (
        {"t.csv": "path,label,x,y,width,height,split\na.png,stop,4,5,20,21,train\n"},
        read_all_splits,
    ),
    "gpx": ({"log.gpx": f"<gpx><trk><trkseg>{GPX_POINTS}</trkseg></trk></gpx>"}, read_track),
    "nmea": (
        {
            "log.nmea": "".join(
                f"$GPRMC,12000{index}.0,A,4900.0{index},N,00824.0,E,9,0,310524,,\n"
                for index in "01"
            )
        },
        read_track,
    ),
    "srt": ({"log.srt": SRT_CUES}, read_track),
    "camera": (
        {"c.toml": "field_of_view = 70\nsign_size = 0.6\n"},
        lambda directory: read_camera(directory / "c.toml"),
    ),
    "recipe": (
        {"r.toml": 'base = "tiny"\nepochs = 2\n[network]\nsize = 32\nlayers = [[8, 2], [8, 1]]\n'},
        lambda directory: load_recipe(directory / "r.toml"),
    ),
    "tree-json": ({"tree.json": json.dumps({"groups": TREE})}, round_trip_tree),
    "tree-yaml": (
        {"tree.yaml": "groups:\n- name: a\n  classes: [1, 2]\n- name: b\n  classes: stop\n"},
        round_trip_tree,
    ),
    "classifier": (read_manifest(CLASSIFIER), partial(run_model, CLASSIFIER)),
    "finder": (read_manifest(FINDER), partial(run_model, FINDER)),
    "archive": ({"m.signtree": (FIXTURES / CLASSIFIER).read_bytes()}, partial(run_model, None)),
}


def run_case(target, directory, mutated_files):
    """Read the target's files, some replaced by `mutated_files`. Errors are not caught."""
    files, read = TARGETS[target]
    shutil.rmtree(directory, ignore_errors=True)
    for name, content in {"a.png": None, "Train/1/c.png": None, **files, **mutated_files}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (64, 48)).save(directory / name)
        else:
            (directory / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )

    def raise_timeout(*_):
        raise SystemExit(f"took over {TIMEOUT_S} seconds")

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, TIMEOUT_S)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            read(directory)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def generate_mutation(target, case_index):
    rng = random.Random(f"{target} {case_index}")
    name, content = rng.choice(list(TARGETS[target][0].items()))
    if isinstance(content, str):
        return {name: mutate_text(content.encode(), rng)}
    # A ZIP file's own structure is at its end.
    mutated = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        mutated[rng.randrange(-800, 60)] = rng.choice([0, 1, 8, 255, rng.randrange(256)])
    return {name: bytes(mutated)}


def fuzz_target(target, directory, first_index, duration_s, reported_errors):
    """Run cases for `duration_s`, and print each error whose type and source line are new."""
    deadline_s = time.monotonic() + duration_s
    for case_index in count(first_index):
        mutated_files = generate_mutation(target, case_index)
        try:
            run_case(target, directory, mutated_files)
        except signtree.SigntreeError:
            pass
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own_frames = [frame for frame in frames if "signtree" in Path(frame.filename).parts]
            frame = (own_frames or frames)[-1]
            location = f"{frame.filename}:{frame.lineno}"
            if (type(error), location) not in reported_errors:
                reported_errors.add((type(error), location))
                print(target, case_index, location, repr(error)[:150])
                print("   ", re.sub(r"(.{1,3}?)\1{20,}", r"\1...", repr(mutated_files))[:300])
        if time.monotonic() > deadline_s:
            break
    print(f"{target}: {case_index - first_index + 1:,} cases", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", default=list(TARGETS))
    parser.add_argument("--seconds", type=float, default=10, help="duration per target")
    parser.add_argument("--first", type=int, default=0, help="index of the first case")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    reported_errors = set()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "a/b/case")
        for target in args.targets:
            fuzz_target(target, directory, args.first, args.seconds, reported_errors)
    sys.exit(bool(reported_errors))


if __name__ == "__main__":
    main()
