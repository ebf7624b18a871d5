"""Real frames on real maps, through `replay` as a user runs it. `benchmarks/` has the full tables."""

import csv
import math

import numpy as np
import pytest
from pyproj import Geod
from typer.testing import CliRunner

from geoloc_ros.cli.main import app


def geoloc(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def errors_m(data, tmp_path_factory):
    """Each frame's distance from the truth, infinite where it is lost."""
    folder = tmp_path_factory.mktemp("real")

    def replayed(flight, area, *options, build=()):
        if not (folder / area).exists():
            geoloc("map", "build", data / "maps" / f"{area}.tif", "-o", folder / area, *build)
        geoloc(
            "replay", data / "flights" / flight, "--map", folder / area, "-o", folder / "out", "--no-report", *options
        )
        truth, fixes = (
            {row["file"]: row for row in csv.DictReader(path.read_text().splitlines())}
            for path in (data / "flights" / flight / "truth.csv", folder / "out" / "fixes.csv")
        )
        places = [(row["lon"], row["lat"], truth[name]["lon"], truth[name]["lat"]) for name, row in fixes.items()]
        return np.array([Geod(ellps="WGS84").inv(*map(float, each))[2] if each[0] else math.inf for each in places])

    return replayed


def test_signs_and_axes_are_right(errors_m):
    assert errors_m("axes", "namie", "--cold").max() < 0.5


def test_stills_over_a_town_are_placed_one_by_one(errors_m):
    tilted, level = errors_m("town-a", "town", "--cold"), errors_m("town-b", "town", "--cold")
    both = np.concatenate([tilted, level])
    assert np.isfinite(both).sum() >= 40
    assert both[np.isfinite(both)].max() < 35
    assert np.median(level) <= 7


def test_the_towns_unlogged_tilt_is_learned(errors_m):
    assert np.median(errors_m("town-a", "town")[-15:]) <= 9


def test_fields_are_placed_with_a_compass_28_degrees_off(errors_m):
    assert errors_m("farm", "farm", "--cold").max() < 10


def test_a_flight_has_no_position_on_another_places_map(errors_m):
    assert np.isinf(errors_m("farm", "town", "--cold")).all()


def test_mountains_are_placed_on_their_elevation_model(errors_m, data):
    build = ("--height", 4800, "--dem", data / "maps" / "mountains-dem.tif")
    assert errors_m("mountains", "mountains", build=build).max() < 15
