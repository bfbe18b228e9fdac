"""`signtree audit`."""

from __future__ import annotations

from pathlib import Path

import click

import signtree
from signtree.cli import options
from signtree.cli.output import (
    escape_control_characters,
    exit_on_failures,
    print_json,
    print_message,
    print_table,
)
from signtree.cli.progress import open_progress_bar
from signtree.core.errors import format_truncated_list
from signtree.reports.summaries import summarize_audit

_MAX_FINDINGS_PER_KIND = 5


@click.command()
@options.data
@click.option("--out", type=options.PATH, help="Write a CSV exclusion list for train --exclude.")
@options.as_json
@options.report
@options.probabilities
@click.option(
    "--labels/--no-labels",
    default=None,
    help="Check the labels by cross-validation, which takes minutes. "
    "Default: on if signtree[train] is installed.",
)
@options.min_side
@click.option("--recipe", default="audit", help="The recipe of the label check's networks.")
@options.init
@options.seed
@options.device
@options.threads
@options.overwrite
def audit(
    data: Path,
    out: Path | None,
    as_json: bool,
    report: Path | None,
    probabilities: Path | None,
    labels: bool | None,
    min_side: int,
    recipe: str,
    init: str,
    seed: int,
    device: str,
    threads: int | None,
    overwrite: bool,
) -> None:
    """Find leaks, duplicates, label errors and bad crops in a dataset, without changing it."""
    with open_progress_bar() as on_progress:
        result = signtree.audit(
            data,
            out=out,
            report=report,
            probabilities=probabilities,
            labels=labels,
            min_side=min_side,
            recipe=recipe,
            init=init,
            seed=seed,
            device=device,
            threads=threads,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    for note in result.notes:
        print_message(note)
    if as_json:
        print_json(result)
    else:
        _print_findings(result)
    unreadable = result.by_kind.get("unreadable", [])
    exit_on_failures([f"{finding.message}. {finding.remedy}" for finding in unreadable])


def _print_findings(result: signtree.Audit) -> None:
    for kind, findings in result.by_kind.items():
        if kind == "unreadable":
            continue
        print(f"{kind} ({len(findings):,}): {findings[0].remedy}")
        for finding in findings[:_MAX_FINDINGS_PER_KIND]:
            paths = format_truncated_list(finding.paths, 2)
            print(escape_control_characters(f"  {finding.message}: {paths}"))
        if len(findings) > _MAX_FINDINGS_PER_KIND:
            print(f"  ... --report shows more, and --json all {len(findings):,}")
        print()
    print_table(summarize_audit(result))
