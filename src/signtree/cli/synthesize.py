"""`signtree synthesize`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import exit_on_failures, print_table
from signtree.cli.progress import open_progress_bar


@click.command()
@click.argument("drawings", type=options.PATH)
@click.option("--out", type=options.PATH, default="synthetic", help="A new or empty directory.")
@click.option("--per-class", type=options.COUNT, default=200, help="Training images per class.")
@click.option("--size", type=click.IntRange(16, 256), default=64, help="Their side, in pixels.")
@options.backgrounds
@click.option("--recipe", default="fast", help="A recipe whose [synthesis] settings to use.")
@options.seed
@options.threads
def synthesize(
    drawings: Path,
    out: Path,
    per_class: int,
    size: int,
    backgrounds: Path | None,
    recipe: str,
    seed: int,
    threads: int | None,
) -> None:
    """Render a synthetic data set from drawings (templates).

    DRAWINGS is a directory of SVG or PNG files, named by class. The output is for other training
    tools: `train --drawings` renders its samples on the fly.
    """
    with open_progress_bar() as on_progress:
        synthesized = signtree.synthesize(
            drawings,
            out,
            per_class=per_class,
            size=size,
            backgrounds=backgrounds,
            recipe=recipe,
            seed=seed,
            threads=threads,
            on_progress=on_progress,
        )
    image_summary = f"{synthesized.pictures:,} of {len(synthesized.classes):,} classes"
    print_table(
        [
            ("folder", synthesized.path),
            ("pictures", image_summary),
            ("contact sheet", synthesized.sheet),
        ]
    )
    exit_on_failures(synthesized.failures)
