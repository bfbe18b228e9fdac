"""`signtree hierarchy` and `signtree regroup`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import (
    escape_control_characters,
    exit_on_failures,
    print_json,
    print_message,
)
from signtree.cli.progress import open_progress_bar
from signtree.hierarchy.settings import Grouping, Method
from signtree.taxonomy.tree import MAX_DEPTH, Tree, get_direct_classes, walk_tree

_DEFAULT_SETTINGS = Grouping()
_INDENT = "    "


@click.command()
@options.data
@options.model
@click.option(
    "--method", type=options.build_choice_type("sturdy", "paper"), default=_DEFAULT_SETTINGS.method
)
@click.option(
    "--depth",
    type=click.IntRange(1, MAX_DEPTH),
    default=_DEFAULT_SETTINGS.depth,
    help="Maximum number of tree levels.",
)
@click.option(
    "--group-count",
    type=click.IntRange(min=0),
    default=_DEFAULT_SETTINGS.group_count,
    help="Number of top-level groups; 0 lets the method choose.",
)
@click.option(
    "--overlap",
    default=_DEFAULT_SETTINGS.overlap,
    help="A class also joins each group that receives this much of its probability.",
)
@click.option("--out", type=options.PATH, help="Save the tree as .yaml or .json, to edit.")
@click.option("--draw", type=options.PATH, help="Draw the tree as .png, .svg or .pdf.")
@options.as_json
@options.threads
@options.overwrite
def hierarchy(
    data: Path,
    model: str,
    method: Method,
    depth: int,
    group_count: int,
    overlap: float,
    out: Path | None,
    draw: Path | None,
    as_json: bool,
    threads: int | None,
    overwrite: bool,
) -> None:
    """Find the groups of signs that a model confuses."""
    settings = Grouping(method=method, depth=depth, overlap=overlap, group_count=group_count)
    with open_progress_bar() as on_progress:
        result = signtree.find_hierarchy(
            data,
            model,
            settings=settings,
            out=out,
            draw=draw,
            threads=threads,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    if result.note:
        print_message(result.note)
    if as_json:
        print_json(result)
    else:
        print_tree(result.groups, result.classes)
    exit_on_failures(result.failures)


@click.command()
@click.argument("model")
@click.argument("tree", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="The .signtree file to write.")
@options.overwrite
def regroup(model: str, tree: Path, out: Path, overwrite: bool) -> None:
    """Copy a model, with the groups and names of an edited tree."""
    signtree.regroup(model, tree, out, overwrite=overwrite)
    print_message(f"Wrote {out}")


def print_tree(tree: Tree, classes: Sequence[signtree.SignClass]) -> None:
    """Print each group, with its subgroups and classes indented below it."""
    id_width = max(len(sign.id) for sign in classes)
    line_by_id = {}
    for sign in classes:
        code = f"  ({sign.code})" if sign.code else ""
        line_by_id[sign.id] = f"{sign.id:>{id_width}}  {sign.name}{code}"
    for depth, group in walk_tree(tree):
        indent = _INDENT * depth
        overlap = f"  (also: {', '.join(group.also)})" if group.also else ""
        print(escape_control_characters(f"{indent}{group.name}{overlap}"))
        for class_id in get_direct_classes(group):
            print(escape_control_characters(f"{indent}{_INDENT}{line_by_id[class_id]}"))
