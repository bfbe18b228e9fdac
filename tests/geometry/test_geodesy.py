import numpy as np
import pytest

from signtree.geometry.geodesy import lon_lat_to_enu


def test_enu_offsets_match_known_lengths_of_a_degree():
    offset_m = lon_lat_to_enu(np.array([8.001, 45.001]), np.array([8, 45]))
    assert offset_m == pytest.approx([78.847, 111.132], abs=0.01)
