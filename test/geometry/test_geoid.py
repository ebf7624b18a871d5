import math
import struct

import pytest

from geoloc_ros.geometry.geoid import GRID, undulation_m


def test_the_grid_s_value_is_sea_level_above_the_ellipsoid(tmp_path):
    grid = tmp_path / "two-degrees.gtx"
    grid.write_bytes(struct.pack(">4d2i4f", 46, 7, 2, 2, 2, 2, 40, 40, 50, 50))
    assert undulation_m(47, 8, grid) == pytest.approx(45)


def test_without_the_grid_it_is_unknown(tmp_path):
    assert math.isnan(undulation_m(47, 8, tmp_path / "missing.gtx"))


@pytest.mark.skipif(not GRID.is_file(), reason="needs the proj-data package")
def test_egm96_s_published_value_at_null_island():
    assert undulation_m(0, 0) == pytest.approx(17.16, abs=0.05)
