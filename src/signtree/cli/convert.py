"""`signtree convert`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import exit_on_failures, print_message
from signtree.cli.progress import open_progress_bar
from signtree.datasets.formats.registry import list_writable_formats


@click.command()
@options.data
@click.option("--out", type=options.PATH, required=True, help="A new or empty directory.")
@click.option(
    "--format",
    "format_name",
    type=options.build_choice_type(*list_writable_formats()),
    default="folders",
    help="The format to write. folders is one directory of crops per class.",
)
@options.threads
def convert(data: Path, out: Path, format_name: str, threads: int | None) -> None:
    """Write a dataset in another format."""
    with open_progress_bar() as on_progress:
        result = signtree.convert(data, out, format_name, threads=threads, on_progress=on_progress)
    print_message(f"Wrote {result.signs:,} signs of {result.classes:,} classes to {result.path}")
    exit_on_failures(result.failures)
