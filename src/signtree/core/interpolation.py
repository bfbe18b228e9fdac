"""Linear interpolation of time series with several columns."""

import numpy as np

from signtree.core.arrays import FloatArray


def interpolate_rows(
    times_s: FloatArray, known_times_s: FloatArray, rows: FloatArray
) -> FloatArray:
    return np.stack([np.interp(times_s, known_times_s, column) for column in rows.T], axis=-1)
