"""Output and file utilities that the benchmark scripts share."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import signtree

SIGNTREE_COMMAND = (sys.executable, "-m", "signtree")

# A header row, followed by the data rows.
Table = list[list[str]]


def print_markdown_table(table: Table, output_path: Path | None = None) -> None:
    """Print `table` as Markdown, and also write it to `output_path` if that is given."""
    header, *rows = table
    separator = ["---"] * len(header)
    text = "".join(f"| {' | '.join(row)} |\n" for row in (header, separator, *rows))
    if output_path:
        output_path.write_text(text, encoding="utf-8")
    print(text, flush=True)


def create_progress_printer(run_name: str) -> Callable[[signtree.Progress], None]:
    """Return an `on_progress` callback that prints status messages to stderr."""

    def print_progress(progress: signtree.Progress) -> None:
        if progress.message:
            print(f"{run_name}: {progress.message}", file=sys.stderr)

    return print_progress


def create_symlink(link_path: Path, target_path: Path) -> None:
    """Create `link_path` and its parent directories, unless it exists."""
    link_path.parent.mkdir(parents=True, exist_ok=True)
    if not link_path.exists():
        link_path.symlink_to(target_path.resolve())


def format_training_duration(model_path: Path) -> str:
    training = signtree.info(model_path).training
    return f"{training.epochs:.3g} epochs, {training.seconds / 60:.1f} min"
