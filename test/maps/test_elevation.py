import numpy as np
import pytest
import rasterio

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps import elevation
from geoloc_ros.maps.elevation import read_terrain

AREA = Grid.around(0, 0, 0.5, 1200, 1200)
PLACES = np.random.default_rng(0).uniform(-280, 280, (200, 2))


def slope(east, north):
    return 500 + 0.2 * east - 0.1 * north


def model(ground, path, crs, change=lambda metres: metres, gsd_m=10, side_px=80, kind=np.float32, **options):
    flat = crs.split("+")[0]
    transform = ground.transform(flat, side_px, gsd_m)
    values = change(slope(*ground.metres(flat, transform, (side_px, side_px))))
    return ground.write(path, values.astype(kind), crs=crs, transform=transform, **options)


def error_m(ground, path):
    terrain = read_terrain(path, LocalFrame(ground.lat, ground.lon), AREA)
    assert np.isfinite(terrain.heights).all()
    return np.abs(terrain.elevation(PLACES) - slope(*PLACES.T[::-1])).max()


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32632+3855", "EPSG:2056"])
def test_heights_land_where_they_belong(ground, tmp_path, crs):
    assert error_m(ground, model(ground, tmp_path / "a.tif", crs)) < 0.02


def test_a_model_finer_than_the_map_is_averaged_in_place(ground, tmp_path):
    path = model(ground, tmp_path / "a.tif", "EPSG:32632", gsd_m=1, side_px=700)
    terrain = read_terrain(path, LocalFrame(ground.lat, ground.lon), AREA.coarser(10))
    assert terrain.grid.gsd_m == 5
    assert terrain.elevation(PLACES) == pytest.approx(slope(*PLACES.T[::-1]), abs=0.15)


def test_feet_are_converted_and_never_guessed(ground, tmp_path):
    oregon = type(ground)(44.05, -123.07)
    assert error_m(oregon, model(oregon, tmp_path / "a.tif", "EPSG:26910+6360", lambda m: m * 3937 / 1200)) < 0.02
    path = model(oregon, tmp_path / "b.tif", "EPSG:2992", lambda metres: metres / 0.3048)
    with pytest.raises(InputError, match="metres or feet"):
        error_m(oregon, path)
    with rasterio.open(path, "r+") as file:
        file.units = ["ft"]
    assert error_m(oregon, path) < 0.02


def test_scaled_integers_become_metres(ground, tmp_path):
    path = model(ground, tmp_path / "a.tif", "EPSG:32632", lambda metres: (metres - 100) * 10, kind=np.uint16)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [0.1], [100]
    assert error_m(ground, path) < 0.11


@pytest.mark.parametrize(("void", "nodata"), [(np.nan, np.nan), (0, 0), (-32768, None), (-3.4e38, None)])
def test_holes_are_filled_whether_declared_or_not(ground, tmp_path, void, nodata):
    def holed(metres):
        metres[30:36, 40:46] = void
        return metres

    assert error_m(ground, model(ground, tmp_path / "a.tif", "EPSG:32632", holed, nodata=nodata)) < 3


def test_heights_above_the_ellipsoid_are_brought_to_sea_level(ground, tmp_path, monkeypatch):
    path = model(ground, tmp_path / "a.tif", "EPSG:4979", lambda metres: metres + 47.5)
    monkeypatch.setattr(elevation, "undulation_m", lambda lat, lon: 47.5 + 0 * lat)
    assert error_m(ground, path) < 0.02
    monkeypatch.setattr(elevation, "undulation_m", lambda lat, lon: np.nan)
    with pytest.raises(InputError, match="proj-data"):
        error_m(ground, path)


def test_what_is_no_model_of_this_area_is_refused(ground, tmp_path):
    for path, message in [
        (ground.save(tmp_path / "a.tif"), "is a picture"),
        (model(ground, tmp_path / "b.tif", "EPSG:32632", side_px=30), "covers 25% of the imagery"),
        (model(ground, tmp_path / "c.tif", "EPSG:32632", lambda metres: metres * np.nan), "has no heights"),
    ]:
        with pytest.raises(InputError, match=message):
            error_m(ground, path)


def test_a_real_model_with_a_compound_system_keeps_its_heights(data):
    path = data / "maps" / "mountains-dem.tif"
    with rasterio.open(path) as file:
        expected, (x, y) = file.read(1)[250, 160], file.xy(250, 160)
    frame = LocalFrame(*LocalFrame(0, 25).to_geodetic(y, x))
    assert read_terrain(path, frame, Grid.around(0, 0, 12, 101, 101)).elevation(np.zeros(2)) == pytest.approx(
        expected, abs=0.1
    )
