"""`signtree purge`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import print_message


@click.command()
@click.argument("inventory", type=options.PATH)
def purge(inventory: Path) -> None:
    """Erase the images of deleted signs from an INVENTORY. Their deletion becomes permanent."""
    with signtree.Inventory(inventory) as opened:
        print_message(f"Deleted signs whose images are erased: {opened.purge():,}")
