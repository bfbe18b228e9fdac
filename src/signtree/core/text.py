"""Reads and parses text files, with errors that name the file and the line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from signtree.core.errors import SigntreeError

T = TypeVar("T")
_MAX_MAGNITUDE = 1e12


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SigntreeError(path, "is not UTF-8 text", "Save it as UTF-8") from error
    except OSError as error:
        raise SigntreeError(path, str(error.strerror).lower(), "Check the path") from error


def iter_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the location, for error messages, and the stripped text of each non-blank line."""
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {line_number}", line.strip()


def read_json(path: Path, schema: type[T], format_name: str) -> T:
    """Decode a JSON file as `schema`. Error messages call the format `format_name`."""
    try:
        return msgspec.json.decode(read_text(path), type=schema, strict=False)
    except (msgspec.MsgspecError, RecursionError) as error:
        problem = f"is not valid {format_name} ({error})"
        raise SigntreeError(path, problem, "Export it again") from error


def parse_number(text: str, field_name: str, location: str) -> float:
    """Parse a number with a decimal point or comma. Errors name `field_name` and `location`."""
    if not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d{1,2})?", text.strip()):
        raise SigntreeError(location, f"has {text!r} as {field_name}", "Write a number")
    value = float(text.replace(",", "."))
    if abs(value) > _MAX_MAGNITUDE:
        raise SigntreeError(location, f"has {value:.3g} as {field_name}", "Write a smaller number")
    return value
