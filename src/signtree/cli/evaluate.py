"""`signtree evaluate`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import exit_on_failures, print_json, print_table
from signtree.cli.progress import open_progress_bar
from signtree.geometry.crop_filter import FilterName
from signtree.models.manifest import Precision
from signtree.reports.summaries import build_class_table, summarize_detection, summarize_evaluation

_MAX_LISTED_CONFUSIONS = 10


@click.command()
@options.data
@options.model
@options.class_map
@options.finder
@options.min_score
@options.as_json
@options.report
@options.probabilities
@options.filter
@options.min_side
@options.upscaler
@options.precision
@options.threads
@options.overwrite
def evaluate(
    data: Path,
    model: str,
    class_map: Path | None,
    finder: str,
    min_score: float,
    as_json: bool,
    report: Path | None,
    probabilities: Path | None,
    filter: FilterName,
    min_side: int,
    upscaler: str | None,
    precision: Precision | None,
    threads: int | None,
    overwrite: bool,
) -> None:
    """Measure a model's accuracy on labelled signs.

    DATA is crops by class, or frames with boxes. If it has a test split, that is used.
    Boxes in frames are evaluated as crops and, unless --finder is none, as detections.
    """
    with open_progress_bar() as on_progress:
        result = signtree.evaluate(
            data,
            model,
            class_map=class_map,
            finder=finder,
            min_score=min_score,
            precision=precision,
            filter=filter,
            min_side=min_side,
            upscaler=upscaler,
            report=report,
            probabilities=probabilities,
            overwrite=overwrite,
            threads=threads,
            on_progress=on_progress,
        )
    if as_json:
        print_json(result)
    else:
        _print_report(result)
    exit_on_failures(result.failures)


def _print_report(result: signtree.Evaluation) -> None:
    if result.classes:
        print_table(build_class_table(result.classes))
        print()
    if result.confusions:
        name_by_id = {score.id: score.name for score in result.classes}
        rows = [
            (name_by_id[confusion.actual], name_by_id[confusion.guessed], confusion.images)
            for confusion in result.confusions[:_MAX_LISTED_CONFUSIONS]
        ]
        print_table([("true class", "predicted class", "images"), *rows])
        print()
    print_table(summarize_evaluation(result))
    if result.detection:
        print("\nDetection in whole frames")
        print_table(summarize_detection(result.detection))
