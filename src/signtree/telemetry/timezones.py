"""The time zone at a position, offline."""

from __future__ import annotations

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzfpy


def find_utc_offset(longitude: float, latitude: float, local_time_s: float) -> float:
    """Return the seconds by which civil time at a position is ahead of UTC.

    `local_time_s` is the local wall-clock time, as seconds since 1970, and selects between
    standard and daylight saving time.
    """
    try:
        zone = ZoneInfo(tzfpy.get_tz(longitude, latitude))
    except (ZoneInfoNotFoundError, ValueError):
        # The zone is newer than the installed tz database: use the nautical zone.
        return 3600.0 * round(longitude / 15)
    offset = zone.utcoffset(datetime(1970, 1, 1) + timedelta(seconds=local_time_s))
    return offset.total_seconds() if offset else 0.0
