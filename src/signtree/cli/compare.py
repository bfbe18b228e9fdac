"""`signtree compare`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import escape_control_characters, exit_on_failures, print_json, print_table
from signtree.cli.progress import open_progress_bar
from signtree.core.formatting import format_percent

_MAX_LISTED_DIFFERENCES = 20
_SIGNIFICANCE_LEVEL = 0.05


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@options.data
@options.class_map
@options.as_json
@options.threads
def compare(
    first: str, second: str, data: Path, class_map: Path | None, as_json: bool, threads: int | None
) -> None:
    """Test whether one model is more accurate than another, on the same images."""
    with open_progress_bar() as on_progress:
        result = signtree.compare(
            first, second, data, class_map=class_map, threads=threads, on_progress=on_progress
        )
    if as_json:
        print_json(result)
    else:
        _print_report(result, (first, second))
    exit_on_failures(result.failures)


def _print_report(result: signtree.Comparison, model_names: tuple[str, str]) -> None:
    if result.differences:
        listed = result.differences[:_MAX_LISTED_DIFFERENCES]
        rows = [(difference.actual, *difference.guesses, difference.path) for difference in listed]
        print_table([("true class", "A predicts", "B predicts", "path"), *rows])
        if len(listed) < len(result.differences):
            print(f"... and {len(result.differences) - len(listed):,} more, which --json lists")
        print()
    model_rows = zip(
        "AB",
        model_names,
        map(format_percent, result.accuracy),
        map(format_percent, result.coverage),
        result.only_right,
        strict=True,
    )
    print_table([("", "model", "accuracy", "coverage", "only this correct"), *model_rows])
    print(f"\n{result.images:,} images, grouped into {result.signs:,} physical signs")
    if result.left_out:
        print(f"{result.left_out:,} more show a class that one of the models lacks")
    conclusion = "the difference is not significant"
    if result.p_value < _SIGNIFICANCE_LEVEL:
        conclusion = f"{model_names[result.accuracy[1] > result.accuracy[0]]} is better"
    print(escape_control_characters(f"p = {result.p_value:.2g}: {conclusion}"))
