"""The manual's examples run as written, and its sample output matches the real output."""

import argparse
import re
import runpy
import shlex
import sys

import api_reference
import pytest
from docs_runner import PROJECT_ROOT, CodeBlockRunner, create_example_inputs, extract_code_blocks

import signtree
from signtree.cli.app import app
from signtree.training.engine.config import TrainingConfig
from signtree.training.engine.loop import TrainingBudget

README = PROJECT_ROOT / "README.md"
PAGES = sorted([README, *(PROJECT_ROOT / "docs").glob("*.md")])
# The placeholders of full datasets. Blocks that use them take hours, so they are only parsed.
BENCHMARK_PATTERN = re.compile(r"benchmarks/|\b(GTSRB|GTSDB|BELGIUM|CROATIA|KITTI)\b")
# INT8 kernels and JPEG decoders round differently between CPUs.
CONFIDENCE_TOLERANCE_PERCENT = 2
SCORE_TOLERANCE = 0.03
BOX_TOLERANCE_PX = 2


def list_blocks(page, *, benchmarks):
    return [
        (language, code)
        for language, code in extract_code_blocks(page)
        if benchmarks == bool(language == "sh" and BENCHMARK_PATTERN.search(code))
    ]


def parametrize_pages(*, benchmarks):
    pages = [page for page in PAGES if list_blocks(page, benchmarks=benchmarks)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory, toy_data, toy_model, surveyed):
    return create_example_inputs(tmp_path_factory.mktemp("inputs"), toy_data, toy_model, surveyed)


@parametrize_pages(benchmarks=False)
def test_examples_run(page, example_inputs, command, tmp_path, monkeypatch):
    is_tutorial = page.name == "your-country.md"
    budget = TrainingBudget(steps=50 if is_tutorial else 2)
    monkeypatch.setattr(TrainingConfig, "get_budget", lambda *_: budget)
    if not is_tutorial:
        monkeypatch.setattr("signtree.training.usability.MIN_USABLE_FRACTION", 0)
    monkeypatch.chdir(tmp_path)
    with CodeBlockRunner(example_inputs, command) as runner:
        for language, code in list_blocks(page, benchmarks=False):
            runner.run_block(language, code)
    if is_tutorial:
        assert runner.stdout.splitlines()[1].split()[:3] == ["parking", "Parking", "DE:314"]
    if page.name == "live-camera.md":
        ended_tracks = re.findall(r"^passed: (.*)", runner.stdout, re.MULTILINE)
        assert sorted(ended_tracks) == ["Give way", "Keep right", "No entry", "Parking"]


def parse_detection_table(text):
    """Return the table's rows as dicts by column name, sorted by label."""
    header, *rows = [re.split(r" {2,}", line) for line in text.splitlines()]
    detections = [dict(zip(header, row, strict=True)) for row in rows]
    for detection in detections:
        detection["confidence"] = float(detection["confidence"].removesuffix("%"))
        detection["score"] = float(detection["score"])
        detection["box"] = [int(edge) for edge in detection["box"].split(",")]
    return sorted(detections, key=lambda detection: detection["label"])


def assert_detection_tables_match(actual_text, expected_text):
    """Compare `confidence`, `score` and `box` within their tolerances, and all else exactly."""
    expected_rows = parse_detection_table(expected_text)
    for row in expected_rows:
        row["confidence"] = pytest.approx(row["confidence"], abs=CONFIDENCE_TOLERANCE_PERCENT)
        row["score"] = pytest.approx(row["score"], abs=SCORE_TOLERANCE)
        row["box"] = pytest.approx(row["box"], abs=BOX_TOLERANCE_PX)
    assert parse_detection_table(actual_text) == expected_rows


@pytest.fixture
def readme_table():
    ((_, text),) = extract_code_blocks(README, languages=["text"])
    return text


@pytest.fixture
def detect_output(command, monkeypatch):
    monkeypatch.chdir(PROJECT_ROOT)
    return command("detect", "examples/street.jpg").out


def test_readme_table_matches_detect_output(readme_table, detect_output):
    assert_detection_tables_match(detect_output, readme_table)


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        pytest.param("DE:205", "DE:206", id="code"),
        pytest.param("\n13 ", "\n14 ", id="label"),
        pytest.param("Give way", "Stop", id="name"),
        pytest.param(r"[\d.]+%", "90.0%", id="confidence"),
        pytest.param(r"\d+,", "1,", id="box"),
        pytest.param("\n13 .*", "", id="row-count"),
    ],
)
def test_table_comparison_detects_wrong_value(pattern, replacement, readme_table, detect_output):
    wrong_table = re.sub(pattern, replacement, readme_table, count=1)
    with pytest.raises(AssertionError):
        assert_detection_tables_match(detect_output, wrong_table)


def test_model_card_counts_match_bundled_models():
    text = (PROJECT_ROOT / "docs/model-card.md").read_text()
    manifests = [signtree.info("de"), signtree.info("gtsrb")]
    class_counts = re.search(r"\| classes \| (\d+).*\| GTSRB's (\d+) \|", text).groups()
    assert class_counts == tuple(str(len(manifest.classes)) for manifest in manifests)
    parameter_counts = re.findall(r"([\d,]+) parameters", text)
    assert parameter_counts == [f"{manifest.metrics.parameters:,}" for manifest in manifests]


class ArgumentsParsedError(Exception):
    """Stops a benchmark script once its arguments have been parsed."""


def check_benchmark_arguments(line, monkeypatch):
    program, *arguments = shlex.split(line)
    if program == "signtree":
        app.commands[arguments[0]].make_context(arguments[0], arguments[1:])
    elif program == "python":
        monkeypatch.setattr(sys, "argv", arguments)
        monkeypatch.syspath_prepend((PROJECT_ROOT / arguments[0]).parent)
        with pytest.raises(ArgumentsParsedError):
            runpy.run_path(str(PROJECT_ROOT / arguments[0]), run_name="__main__")
    else:
        count_check = rf"\[ \$# -(eq|ge) {len(arguments)} \]"
        assert re.search(count_check, (PROJECT_ROOT / program).read_text())


@parametrize_pages(benchmarks=True)
def test_benchmark_commands_accept_their_arguments(page, monkeypatch):
    parse_args = argparse.ArgumentParser.parse_args

    def parse_args_and_stop(parser):
        raise ArgumentsParsedError(parse_args(parser))

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_args_and_stop)
    for _, code in list_blocks(page, benchmarks=True):
        for line in code.splitlines():
            check_benchmark_arguments(line, monkeypatch)


def test_api_reference_is_current():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.build_page()


def list_heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", sorted({*PROJECT_ROOT.glob("*.md"), *PAGES}), ids=lambda page: page.stem
)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in list_heading_anchors(target), f"{path}#{anchor}"
