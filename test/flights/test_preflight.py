"""`geoloc map check`, on ground whose answer is known: houses, then a lake, then houses and a ploughed field."""

import json
import re

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from geoloc_ros.cli.main import app
from geoloc_ros.errors import InputError
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.flights.preflight import strength
from geoloc_ros.flights.preflight.forecast import forecast
from geoloc_ros.flights.preflight.route import drift_m
from geoloc_ros.flights.preflight.strength import BLIND, WEAK, Outlook
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.map import Map

PLANE = LocalFrame(-33.9, 18.5)  # of the raster, which runs 1,200 m east from here and 150 m to each side
LAKE_M, FIELD_M = (300, 700), (900, 1200)
VIEW_M = 121  # of a square as large as what a 70° lens sees from 100 m
HILL_M = 90  # under the houses between the lake and the field


def save(path, bands, gsd_m):
    place = {"crs": PLANE.crs, "transform": Affine(gsd_m, 0, 0, 0, -gsd_m, 150)}
    with rasterio.open(path, "w", "GTiff", *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **place) as file:
        file.write(bands)
    return path


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("lake"), np.random.default_rng(0)
    grey = np.full((300, 1200), 110, np.uint8)
    for x, y in rng.uniform(0, (1200, 300), (700, 2)):
        corners = cv2.boxPoints(((x, y), rng.uniform(15, 45, 2), rng.uniform(0, 90)))
        cv2.fillPoly(grey, [corners.astype(np.int32)], int(rng.integers(40, 220)), cv2.LINE_AA)
    grey[:, slice(*LAKE_M)] = 70
    grey[:, slice(*FIELD_M)] = 120 + 40 * np.sin(np.arange(300) / 2)
    imagery = save(folder / "lake.tif", (grey + rng.integers(0, 4, grey.shape, np.uint8))[None], 1)
    heights = np.full((1, 30, 120), 500, np.float32)
    heights[..., 72:88] += HILL_M
    build_map([imagery], folder / "flat")
    build_map([imagery], folder / "hilly", dem=save(folder / "dem.tif", heights, 10))
    return folder


@pytest.fixture(scope="module")
def outlook(maps):
    return Outlook(Map.open(maps / "flat"), 70)


def plan(folder, *points, frame=3):
    """Through (north, east, height), from a take-off under the first."""
    places = [[*PLANE.to_geodetic(north, east), height] for north, east, height in points]
    items = [{"type": "SimpleItem", "command": 16, "frame": frame, "params": [0, 0, 0, None, *at]} for at in places]
    mission = {"plannedHomePosition": [*places[0][:2], 500], "items": items}
    (folder / "a.plan").write_text(json.dumps({"fileType": "Plan", "mission": mission}))
    return folder / "a.plan"


def check(*arguments):
    return CliRunner().invoke(app, ["map", "check", *map(str, arguments)], catch_exceptions=False).stdout


def figure(pattern, text):
    return float(re.search(pattern.replace("#", r"([-\d,.]*\d)"), text)[1].replace(",", ""))


def test_houses_are_good_and_water_furrows_and_unmapped_ground_are_blind(outlook):
    houses, lake, furrows, beyond = (outlook.at(np.array([0, east - 600]), 100) for east in (150, 500, 1050, 1400))
    assert houses > WEAK
    assert max(lake, furrows, beyond) < BLIND


def test_the_picture_and_the_route_see_the_same_ground_with_no_seams(outlook, monkeypatch):
    monkeypatch.setattr(strength, "_TILE_STEPS", 7)
    grid, strengths, _ = outlook.over(outlook.area.grid, 100)
    places = grid.to_ground(np.column_stack([np.arange(grid.columns), np.full(grid.columns, 13)]))
    assert strengths[13] == pytest.approx([outlook.at(place, 100) for place in places], abs=0.005)


def test_the_picture_is_red_over_the_lake_and_grey_over_the_houses(maps, tmp_path):
    printed = check(maps / "flat", "-o", tmp_path / "new" / "a.png")
    rgb = np.asarray(Image.open(tmp_path / "new" / "a.png"), int)
    houses, lake = (rgb[200, round(east / 1200 * rgb.shape[1])] for east in (150, 500))
    assert np.ptp(houses) == 0
    assert lake[0] > 2 * lake[1]
    assert figure("#% blind", printed) == pytest.approx((400 + 300 - 1.5 * VIEW_M) / 12, abs=12)


def test_a_plan_across_the_lake_is_blind_once_the_shores_are_out_of_view(maps, tmp_path):
    printed = check(maps / "flat", "--plan", plan(tmp_path, (0, 100, 100), (0, 800, 100)), "-o", tmp_path / "a.png")
    blind_m = figure("stretch: # m", printed)
    assert 400 - VIEW_M <= blind_m < 400
    north, east = PLANE.to_local(*map(float, re.search(r"along at (.*),(.*)\.", printed).groups()))
    assert (north, east) == pytest.approx((0, LAKE_M[0] + VIEW_M / 4), abs=VIEW_M / 4)
    assert figure("starting # km", printed) == pytest.approx((east - 100) / 1000, abs=0.015)
    assert 0.01 * blind_m < figure("its end: # m", printed) < 0.05 * blind_m


def test_a_plan_over_the_houses_has_no_blind_stretch_until_it_leaves_the_map(outlook, tmp_path):
    assert "no blind stretch" in str(forecast(outlook, plan=plan(tmp_path, (0, 80, 100), (0, 220, 100))))
    printed = str(forecast(outlook, plan=plan(tmp_path, (0, 150, 100), (2150, 150, 100))))
    assert figure("stretch: # m", printed) == pytest.approx(2000, abs=VIEW_M / 2)


def test_a_hill_brings_a_level_plan_too_low_but_not_one_that_follows_the_terrain(maps, tmp_path):
    hilly, leg = Outlook(Map.open(maps / "hilly"), 70), [(0, 100, 100), (0, 900, 100)]
    assert figure("For # m it is under", str(forecast(hilly, plan=plan(tmp_path, *leg)))) == pytest.approx(160, abs=20)
    assert "too low" not in str(forecast(hilly, plan=plan(tmp_path, *leg, frame=10)))


def test_the_drift_is_that_of_flow_over_ground_whose_height_wanders():
    """In steps of a metre, with a scale that is 1% off from the start."""
    rng = np.random.default_rng(0)
    wandered_m = rng.normal(0, NOISE.relief_m2_per_m**0.5, (2000, 400)).cumsum(1)
    drifts_m = (wandered_m / 80).sum(1) + rng.normal(0, 0.01, 2000) * 400
    assert drift_m(400, 80, terrain_known=False) == pytest.approx(drifts_m.std(), rel=0.05)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (None, ["--height", 20], "needs 37 m"),
        (None, ["--height", "nan"], "out of range"),
        (None, ["--fov-deg", 0], "out of range"),
        (None, ["-o", "a.jpg"], r"such as a\.png"),
        ([(900, 0, 100), (900, 500, 100)], [], "not on this map"),
        ([(0, 0, 100), (5e6, 0, 100)], [], "not on this map"),
        ([(0, 0, 100), (4e5, 0, 100)] * 2, [], "limit of 1,000 km"),
        ([(0, 100, 100)], [], "never leaves"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(maps, tmp_path, points, options, message):
    route = ["--plan", plan(tmp_path, *points)] if points else []
    with pytest.raises(InputError, match=message):
        check(maps / "flat", "-o", tmp_path / "a.png", *route, *options)
    assert not (tmp_path / "a.png").exists()


def test_only_its_own_picture_is_replaced(maps, tmp_path):
    for height in (100, 200):
        check(maps / "flat", "-o", tmp_path / "a.png", "--height", height)
    Image.new("RGB", (4, 4)).save(tmp_path / "ortho.png")
    with pytest.raises(InputError, match="left alone"):
        check(maps / "flat", "-o", tmp_path / "ortho.png")
    assert Image.open(tmp_path / "ortho.png").size == (4, 4)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.floats(-300, 300), st.floats(0, 400), st.floats(-1e3, 1e9)), min_size=1, max_size=3))
def test_any_route_gives_numbers_or_a_message(outlook, tmp_path_factory, points):
    try:
        printed = str(forecast(outlook, plan=plan(tmp_path_factory.mktemp("plan"), *points)))
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert not re.search("nan|inf", printed)
