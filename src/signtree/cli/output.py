"""Terminal output, with the control characters in user-supplied text escaped."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence

import msgspec


def escape_control_characters(text: str) -> str:
    """Replace the characters that a terminal would interpret with backslash escapes."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in text
    )


def print_message(message: str) -> None:
    """Print to standard error, which keeps standard output for results."""
    print(escape_control_characters(message), file=sys.stderr)


class StderrLogHandler(logging.Handler):
    """Prints the library's log records to the current standard error, one line each."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(f"{record.levelname.lower()}: {record.getMessage()}")


class FailureReporter:
    """An `ErrorCallback` that prints each error, and sets `exit_status` to 1."""

    exit_status = 0

    def __call__(self, error: Exception) -> None:
        self.exit_status = 1
        print_message(f"error: {error}")


def exit_on_failures(failures: Sequence[str]) -> None:
    """Print `failures`, and exit with status 1 if there are any, else with 0."""
    for failure in failures:
        print_message(f"error: {failure}")
    sys.exit(int(bool(failures)))


def print_json(value: object) -> None:
    import json

    print(json.dumps(msgspec.to_builtins(value), indent=2))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [[escape_control_characters(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
