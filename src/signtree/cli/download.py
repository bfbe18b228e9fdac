"""`signtree download`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import escape_control_characters
from signtree.cli.progress import open_progress_bar


@click.command()
@click.argument("name")
@click.option("--out", type=options.PATH, help="The output directory. Default: data/NAME.")
@click.option("--mirror", help="Another base URL that serves the same archives.")
def download(name: str, out: Path | None, mirror: str | None) -> None:
    """Download and extract a public dataset: gtsrb."""
    with open_progress_bar() as on_progress:
        directory = signtree.download(name, out, mirror=mirror, on_progress=on_progress)
    print(escape_control_characters(str(directory)))
