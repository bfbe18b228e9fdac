"""Conversions between Unix timestamps, datetimes and ISO 8601 text."""

from __future__ import annotations

import re
from datetime import datetime, timezone

# Python 3.10's `fromisoformat` accepts neither "Z" nor most lengths of fractional seconds.
_TIMESTAMP_PATTERN = re.compile(
    r"(\d{4})[-:/](\d\d)[-:/](\d\d)[T ](\d\d:\d\d(?::\d\d)?)([.,]\d+)?"
    r" ?(?:Z|([-+]\d\d):?(\d\d)?)?"
)


def to_unix_seconds(value: datetime) -> float:
    """Return the Unix timestamp of `value`. A naive datetime is interpreted as UTC."""
    return value.replace(tzinfo=value.tzinfo or timezone.utc).timestamp()


def parse_timestamp(text: str) -> float | None:
    """Parse ISO 8601 or EXIF's variant, by default as UTC. Return None for any other text."""
    match = _TIMESTAMP_PATTERN.fullmatch(text.strip().upper())
    if not match:
        return None
    year, month, day, time, fraction, offset_hours, offset_minutes = match.groups()
    utc_offset = f"{offset_hours or '+00'}:{offset_minutes or '00'}"
    try:
        value = datetime.fromisoformat(f"{year}-{month}-{day}T{time}{utc_offset}")
    except ValueError:
        return None
    fraction_s = float(f"0.{fraction[1:]}") if fraction else 0.0
    return value.timestamp() + fraction_s


def format_timestamp(timestamp_s: float) -> str:
    """Return ISO 8601 in UTC, with milliseconds."""
    value = datetime.fromtimestamp(round(timestamp_s, 3), timezone.utc)
    return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
