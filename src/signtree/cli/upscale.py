"""`signtree upscale`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import exit_on_failures, print_message
from signtree.cli.progress import open_progress_bar
from signtree.models.registry import DEFAULT_UPSCALER


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("--out", type=options.PATH, required=True, help="A new or empty directory.")
@click.option("--upscaler", default=DEFAULT_UPSCALER, help="A model file, or an .onnx file.")
@options.threads
def upscale(paths: tuple[str, ...], out: Path, upscaler: str, threads: int | None) -> None:
    """Upscale crops of signs by a factor of four.

    PATHS are images, or directories of them.
    """
    with open_progress_bar() as on_progress:
        result = signtree.upscale(
            paths, out, upscaler=upscaler, threads=threads, on_progress=on_progress
        )
    print_message(f"Wrote {len(result.paths):,} images to {out}")
    exit_on_failures(result.failures)
