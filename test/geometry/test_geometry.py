import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.attitude import angles, rotation, turn, turn_vector, wrap
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame, moved, offset_m
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import REACH, Picture, Pose, footprint, rectify
from geoloc_ros.geometry.terrain import FLAT, Terrain

yaws, tilts, shares = st.floats(0, 359.9), st.floats(-50, 50), st.floats(0.02, 0.98)
lats, lons, metres = st.floats(-80, 80), st.floats(-180, 180), st.floats(-20_000, 20_000)
LENSES = (
    Camera.from_field_of_view(640, 480, 70),
    Camera(640, 480, 500, 510, 325, 233, (-0.25, 0.08, 0.001, -0.002, 0)),
    Camera(640, 480, 330, 330, 320, 240, (0.03, -0.01, 0.002, 0), fisheye=True),
)


@pytest.mark.parametrize(
    ("attitude", "north_east"),
    [((0, 45, 0), (1, 0)), ((90, 45, 0), (0, 1)), ((0, 0, 45), (0, -1)), ((180, 0, 45), (0, 1))],
)
def test_nose_up_looks_ahead_and_right_wing_down_looks_left(attitude, north_east):
    axis = rotation(*attitude)[:, 2]
    assert axis[:2] / axis[2] == pytest.approx(north_east)


def test_the_image_top_is_forward_and_its_right_is_right():
    camera = Camera(101, 101, 50, 50, 50, 50)
    assert camera.rays(np.array([[50, 0], [100, 50]])) == pytest.approx(np.array([[1, 0, 1], [0, 1, 1]]))


@given(yaws, tilts, tilts)
def test_angles_and_turn_vectors_invert(yaw, pitch, roll):
    matrix = rotation(yaw, pitch, roll)
    assert rotation(*angles(matrix)) == pytest.approx(matrix, abs=1e-9)
    assert turn(turn_vector(matrix)) == pytest.approx(matrix, abs=1e-4)


@given(st.floats(-100, 100))
def test_wrap_keeps_the_direction(angle):
    assert abs(wrap(angle)) <= math.pi
    assert np.exp(1j * wrap(angle)) == pytest.approx(np.exp(1j * angle))


@given(st.sampled_from(LENSES), shares, shares)
def test_a_pixel_returns_from_its_ray(camera, x, y):
    pixel = np.array([[x * camera.width, y * camera.height]])
    assert camera.project(camera.rays(pixel) * 37) == pytest.approx(pixel, abs=0.01)


def test_ground_outside_a_barrel_lens_does_not_fold_into_the_image():
    camera = Camera(640, 480, 500, 500, 320, 240, (-0.3, 0, 0, 0))
    assert np.isnan(camera.project(np.array([[0, 1.8, 1.0], [0, 0.1, -1.0]]))).all()


@pytest.mark.parametrize("lens", [(0, 480, 1, 1, 0, 0), (640, 480, math.nan, 1, 0, 0), (640, 480, 1, 1, 0, 0, (1,))])
def test_an_impossible_camera_is_refused(lens):
    with pytest.raises(InputError, match="Calibrate"):
        Camera(*lens)


@given(lats, lons, metres, metres)
def test_the_plane_keeps_distances_and_inverts(lat, lon, north, east):
    frame = LocalFrame(lat, lon)
    there = frame.to_geodetic(north, east)
    assert frame.to_local(*there) == pytest.approx((north, east), abs=1e-3)
    assert offset_m(lat, lon, *there) == pytest.approx((north, east), abs=0.2)


@given(lats, lons, metres, metres)
def test_convergence_is_the_true_bearing_of_the_planes_north(lat, lon, north, east):
    frame = LocalFrame(lat, lon)
    here = frame.to_geodetic(north, east)
    step = offset_m(*here, *frame.to_geodetic(north + 10, east))
    assert frame.convergence_deg(*here) == pytest.approx(math.degrees(math.atan2(step[1], step[0])), abs=1e-3)


def test_a_degree_on_the_equator_has_its_published_length():
    assert moved(0, 179.5, 0, 111_319.49) == pytest.approx((0, -179.5), abs=1e-6)
    assert moved(0, 0, 110_574.39, 0) == pytest.approx((1, 0), abs=1e-6)


@given(st.floats(0.05, 20), st.integers(-50, 50), st.integers(-50, 50))
def test_a_window_and_a_coarser_grid_stay_on_the_same_ground(gsd, row, column):
    grid = Grid(100, -40, gsd, 64, 32)
    corner = grid.window(row, column, 4, 4).to_ground(np.zeros(2))
    assert grid.to_pixels(corner) == pytest.approx((column, row), abs=1e-6)
    assert grid.to_pixels(grid.coarser(2).to_ground(np.zeros(2))) == pytest.approx((0.5, 0.5), abs=1e-6)


@given(yaws, st.floats(0, 45), st.floats(-0.4, 0.4))
def test_rays_meet_a_hillside_where_algebra_says(yaw, pitch, slope):
    grid = Grid.around(0, 0, 10, 200, 200)
    north = grid.to_ground(np.stack(np.meshgrid(np.arange(200), np.arange(200)), -1))[..., 0]
    origin, ray = np.array([0.0, 0, -600]), rotation(yaw, pitch, 0)[:, 2]
    expected = origin + ray * 100 / (ray[2] + slope * ray[0])
    assert Terrain(grid, 500 + slope * north).intersect(origin, ray[None])[0] == pytest.approx(expected, abs=0.6)


def terrain_of(profile):
    """Its elevation depends only on the metres north."""
    grid = Grid.around(0, 0, 2, 601, 21)
    return Terrain(grid, profile(grid.to_ground(np.stack(np.meshgrid(np.arange(21), np.arange(601)), -1))[..., 0]))


@pytest.mark.parametrize(("off_nadir_deg", "slope_deg"), [(60, 50), (30, -50), (60, -20)])
def test_an_oblique_ray_meets_a_steep_slope_where_algebra_says(off_nadir_deg, slope_deg):
    slope, ray = math.tan(math.radians(slope_deg)), rotation(0, off_nadir_deg, 0)[:, 2]
    origin = np.array([0.0, 0, -1100])
    expected = origin + ray * 100 / (ray[2] + slope * ray[0])
    found = terrain_of(lambda north: 1000 + slope * north).intersect(origin, ray[None])[0]
    assert found == pytest.approx(expected, abs=0.1)


def test_a_ridge_hides_the_ground_behind_it_from_all_but_the_rays_that_clear_it():
    ridge = terrain_of(lambda north: np.maximum(60 - np.abs(north - 100), 0))
    rays = np.array([(0.3, 0, 1), (2, 0, 1), (3, 0, 1)])  # short of its foot, 10 m under its crest, and 7 m over
    expected = np.array([(30, 0, 0), (280 / 3, 0, -160 / 3), (300, 0, 0)])
    assert ridge.intersect(np.array([0.0, 0, -100]), rays) == pytest.approx(expected, abs=0.1)


@given(st.sampled_from(LENSES), yaws, st.floats(0, 40), st.floats(0.25, 0.75), st.floats(0.4, 0.75))
def test_a_spot_in_the_image_is_rectified_onto_its_ground(camera, yaw, pitch, x, y):
    pose = Pose(np.array([30.0, -20, -100]), rotation(yaw, pitch, 0))
    pixel = round(x * 640), round(y * 480)
    ray = pose.ned_from_body @ camera.rays(np.array([pixel]))[0]
    ground = (pose.position + ray * 100 / ray[2])[:2]
    grid = Grid.around(ground[0] + 3.3, ground[1] - 4.1, 0.5, 96, 96)
    view, mask = rectify(
        Picture(cv2.circle(np.zeros((480, 640), np.uint8), pixel, 4, 255, -1), camera), pose, FLAT, grid
    )
    moments = cv2.moments(view * mask)
    assert grid.to_ground(np.array([moments["m10"], moments["m01"]]) / moments["m00"]) == pytest.approx(ground, abs=0.2)


@given(yaws, st.floats(0, 90))
def test_the_footprint_stops_short_of_the_horizon(yaw, pitch):
    assert np.linalg.norm(footprint(LENSES[0], rotation(yaw, pitch, 0)), axis=1).max() <= REACH + 1e-6
