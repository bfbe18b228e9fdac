"""`signtree info`."""

from __future__ import annotations

import click

import signtree
from signtree.cli import options
from signtree.cli.hierarchy import print_tree
from signtree.cli.output import print_json, print_table
from signtree.reports.summaries import summarize_model


@click.command()
@click.argument("source", metavar="[MODEL]", required=False)
@options.model
@options.as_json
def info(source: str | None, model: str, as_json: bool) -> None:
    """Describe a model and list its classes by group."""
    manifest = signtree.info(source or model)
    if as_json:
        print_json(manifest)
        return
    print_table(summarize_model(source or model, manifest))
    if manifest.classes:
        print()
        print_tree(manifest.tree, manifest.classes)
