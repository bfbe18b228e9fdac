"""The time, position and compass direction in a photo's EXIF tags."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from PIL.ExifTags import GPS, Base

from signtree.core.timestamps import parse_timestamp
from signtree.media.images import IMAGE_SUFFIXES, read_exif
from signtree.telemetry.clock import ZONE_STEP_S
from signtree.telemetry.extractors.base import Extractor, SourceFile
from signtree.telemetry.track import MAX_TIMESTAMP_S, Fix

# Equivalent focal lengths are defined by the diagonal of a 35 mm film frame.
_FILM_DIAGONAL_MM = math.hypot(36, 24)


@dataclass(frozen=True)
class Geotag:
    """A photo's EXIF values. None marks a missing or invalid tag.

    Attributes:
        timestamp_s: UTC if `zone_s` is known, otherwise the camera's clock.
        zone_s: The seconds by which the camera's clock is ahead of UTC.
        is_magnetic: `direction_deg` is measured from magnetic north.
    """

    timestamp_s: float | None
    zone_s: float | None
    lon_lat: tuple[float, float] | None
    direction_deg: float | None
    is_magnetic: bool
    focal_length_diagonals: float | None


class ExifExtractor(Extractor):
    name = "EXIF"

    def matches(self, source: SourceFile) -> bool:
        return source.path.lower().endswith(tuple(IMAGE_SUFFIXES))

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        geotag = read_geotag(source.path)
        if geotag.lon_lat and geotag.timestamp_s is not None:
            yield Fix(geotag.timestamp_s, *geotag.lon_lat, is_camera_time=geotag.zone_s is None)


def read_geotag(path: str) -> Geotag:
    """Read the EXIF tags of the photo at `path`, without decoding its pixels."""
    tags, gps_tags = read_exif(path)
    fix = Fix(
        math.nan,
        _parse_angle(gps_tags.get(GPS.GPSLongitude), gps_tags.get(GPS.GPSLongitudeRef), "EW"),
        _parse_angle(gps_tags.get(GPS.GPSLatitude), gps_tags.get(GPS.GPSLatitudeRef), "NS"),
    )
    has_fix = fix.has_position and _to_text(gps_tags.get(GPS.GPSStatus)) != "V"
    direction_deg = _to_float(gps_tags.get(GPS.GPSImgDirection))
    focal_length_mm = _to_float(tags.get(Base.FocalLengthIn35mmFilm))
    timestamp_s, zone_s = _parse_time(tags, gps_tags)
    return Geotag(
        timestamp_s=timestamp_s if 0 < timestamp_s < MAX_TIMESTAMP_S else None,
        zone_s=zone_s,
        lon_lat=(fix.longitude, fix.latitude) if has_fix else None,
        direction_deg=direction_deg if 0 <= direction_deg <= 360 else None,
        is_magnetic=_to_text(gps_tags.get(GPS.GPSImgDirectionRef)).upper().startswith("M"),
        focal_length_diagonals=focal_length_mm / _FILM_DIAGONAL_MM if focal_length_mm > 0 else None,
    )


def _parse_time(tags: Mapping[int, Any], gps_tags: Mapping[int, Any]) -> tuple[float, float | None]:
    """Return the timestamp or NaN, and the zone offset if it is known."""
    fraction = _to_text(tags.get(Base.SubsecTimeOriginal))
    date_time = _to_text(tags.get(Base.DateTimeOriginal) or tags.get(Base.DateTime))
    camera_time_s = parse_timestamp(f"{date_time}.{fraction if fraction.isdecimal() else 0}")
    midnight_s = parse_timestamp(f"{_to_text(gps_tags.get(GPS.GPSDateStamp))} 00:00") or math.nan
    gps_time_s = midnight_s + 3600 * _parse_sexagesimal(gps_tags.get(GPS.GPSTimeStamp))
    if camera_time_s is None:
        return gps_time_s, 0.0
    zone = _to_text(tags.get(Base.OffsetTimeOriginal))
    if zone and (zone_correction_s := parse_timestamp(f"1970-01-01 00:00{zone}")) is not None:
        return camera_time_s + zone_correction_s, -zone_correction_s
    if not math.isfinite(gps_time_s):
        return camera_time_s, None
    # The fix may be seconds old, but it gives the time zone of the camera's finer clock.
    zone_s = ZONE_STEP_S * round((camera_time_s - gps_time_s) / ZONE_STEP_S)
    return camera_time_s - zone_s, zone_s


def _parse_angle(value: object, reference: object, hemispheres: str) -> float:
    signs = {hemispheres[0]: 1, hemispheres[1]: -1}
    return _parse_sexagesimal(value) * signs.get(_to_text(reference).upper()[:1], math.nan)


def _parse_sexagesimal(value: object) -> float:
    components = [
        _to_float(component) for component in (value[:3] if isinstance(value, tuple) else [value])
    ]
    # Some cameras write decimal minutes, and 0/0 for the seconds.
    if len(components) == 3 and math.isnan(components[2]):
        components.pop()
    return sum(component / 60**index for index, component in enumerate(components))


def _to_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def _to_text(value: object) -> str:
    text = value.decode("ascii", "replace") if isinstance(value, bytes) else str(value or "")
    return text.strip("\0 ")
