"""Escapes CSV cells against spreadsheet formula injection."""

from __future__ import annotations


def escape_cell(value: str | float | None) -> str | float | None:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def unescape_cell(cell: str) -> str:
    """Invert `escape_cell`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r")
