"""`signtree wrap`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import print_message


@click.command()
@click.argument("graph", type=options.PATH)
@click.option(
    "--classes", type=options.PATH, required=True, help="A CSV class table with one row per output."
)
@options.model_out
@click.option(
    "--mean", type=float, nargs=3, required=True, help="Channel means, for RGB values from 0 to 1."
)
@click.option(
    "--deviation", type=float, nargs=3, required=True, help="Channel standard deviations."
)
@click.option(
    "--size", type=options.COUNT, help="The input side in pixels, if the graph's is dynamic."
)
@click.option(
    "--threshold", type=click.FloatRange(0, 1), default=0.5, help="Minimum confidence for a label."
)
@options.overwrite
def wrap(
    graph: Path,
    classes: Path,
    out: Path,
    mean: tuple[float, ...],
    deviation: tuple[float, ...],
    size: int | None,
    threshold: float,
    overwrite: bool,
) -> None:
    """Package an external ONNX classifier as a model."""
    signtree.wrap(
        graph,
        classes,
        out,
        mean=mean,
        deviation=deviation,
        size=size,
        threshold=threshold,
        overwrite=overwrite,
    )
    print_message(f"Wrote {out}")
