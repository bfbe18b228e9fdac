"""`signtree explain`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import print_message, print_table


@click.command()
@click.argument("image", type=options.PATH)
@options.model
@click.option("--out", type=options.PATH, help="The image to write. Default: NAME-explained.png.")
@options.overwrite
def explain(image: Path, model: str, out: Path | None, overwrite: bool) -> None:
    """Plot each classifier stage's output for a crop, and its class activation map."""
    output_path = out or Path(f"{image.stem}-explained.png")
    explanation = signtree.explain(image, model, out=output_path, overwrite=overwrite)
    rows = [
        ("" if rank else stage.title, name, f"{probability:6.1%}")
        for stage in explanation.stages
        for rank, (name, probability) in enumerate(stage.top)
    ]
    print_table([*rows, ("verdict", explanation.prediction.verdict, "")])
    print_message(f"Wrote {output_path}")
