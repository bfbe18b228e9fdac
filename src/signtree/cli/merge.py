"""`signtree merge`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli.survey import inventory_output, report_inventory


@click.command()
@click.argument("inventories", nargs=-1, required=True)
@inventory_output
def merge(inventories: tuple[str, ...], out: Path) -> None:
    """Join inventories, such as those of survey --shard, as if one survey had made them."""
    report_inventory(signtree.merge(inventories, out))
