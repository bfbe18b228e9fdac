"""Magnetic declination, from the World Magnetic Model."""

from __future__ import annotations

from functools import lru_cache

from pygeomag import GeoMag

_SECONDS_PER_YEAR = 365.2425 * 86_400
# The declination changes by about a degree in a decade, so the model is not extrapolated far.
_MAX_EXTRAPOLATION_YEARS = 15


def compute_declination(longitude: float, latitude: float, timestamp_s: float | None) -> float:
    """Return the degrees to add to a magnetic bearing to make it a true bearing."""
    year = None if timestamp_s is None else round(1970 + timestamp_s / _SECONDS_PER_YEAR)
    return _evaluate_model(round(longitude, 1), round(latitude, 1), year)


@lru_cache(maxsize=1024)
def _evaluate_model(longitude: float, latitude: float, year: int | None) -> float:
    model = GeoMag()
    epoch = model.life_span[0]
    years = min(max((year or epoch) - epoch, -_MAX_EXTRAPOLATION_YEARS), _MAX_EXTRAPOLATION_YEARS)
    field = model.calculate(latitude, longitude, 0, epoch + years, allow_date_outside_lifespan=True)
    return float(field.d)
