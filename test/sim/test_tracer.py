"""The height-field tracer, against hand geometry and against a march in tiny steps."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.sim.heights import HeightField
from geoloc_ros.sim.tracer import SPAN, trace


def field(heights, cell_m):
    return HeightField.of_terrain(Terrain(Grid.around(0, 0, cell_m, *heights.shape), heights))


def ranges(far, origin, directions, near=None):
    """Of unit rays, each traced by itself."""
    mesh = np.tile(np.column_stack([np.broadcast_to(origin, directions.shape), directions]), (2, 1, 1))
    with np.errstate(divide="ignore"):
        return 1 / trace(mesh, near, far, 2000.0, 1.0)[0, ::SPAN]


def test_a_ray_60_degrees_off_nadir_meets_a_50_degree_slope_where_the_sine_rule_says():
    slope = field(np.tile(np.arange(-200, 201.0, 10) * np.tan(np.radians(50)), (41, 1)), 10)
    off = np.radians([60, -30, -60])
    found = ranges(slope, (0, 0, -30), np.column_stack([0 * off, np.sin(off), np.cos(off)]))
    assert found[:2] == pytest.approx(30 * np.sin(np.radians(40)) / np.sin(np.radians([80, 10])), rel=1e-5)
    # Downhill the slope falls faster than the ray, which lands on the level ground beyond the model.
    assert found[2] == pytest.approx((30 + 200 * np.tan(np.radians(50))) * 2, rel=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_each_ray_stops_at_the_first_place_where_it_is_under_rough_ground(seed):
    rng = np.random.default_rng(seed)
    cell_m, shape = rng.uniform(1, 6), rng.integers(2, 40, 2)
    heights = (rng.uniform(0, 25, shape) * (rng.random(shape) < rng.uniform(0.02, 1))).astype(np.float32)
    origin = np.array([*rng.uniform(-0.7, 0.7, 2) * shape * cell_m, -rng.uniform(26, 60)])
    off, bearing = rng.uniform(0, np.radians(75), 60), rng.uniform(0, 2 * np.pi, 60)
    off[0], bearing[:5] = 0, np.arange(5) * np.pi / 2  # straight down, and along the lines of the grid
    rays = np.column_stack([np.sin(off) * np.cos(bearing), np.sin(off) * np.sin(bearing), np.cos(off)])
    axes = [(np.arange(side) - (side - 1) / 2) * cell_m for side in shape]
    surface = RegularGridInterpolator(axes, heights[::-1].astype(float))

    def clearance(t):
        points = origin + rays * t[..., None]
        return -points[..., 2] - surface(np.clip(points[..., :2], [a[0] for a in axes], [a[-1] for a in axes]))

    found = ranges(field(heights, cell_m), origin, rays)
    assert np.abs(clearance(found)).max() < 0.002
    assert clearance(np.linspace(0, 1, 2000)[:, None] * found).min() > -0.002


def test_a_rising_ray_meets_a_higher_hill_or_else_nothing():
    cliff = field(np.tile([0.0, 0, 0, 100, 100], (3, 1)), 100)  # rises at 45° east of the origin
    rays = np.array([(0, 0.8, -0.1), (0, -0.8, -0.1), (0, 0, -1)])
    assert ranges(cliff, (0, -40, -20), rays) == pytest.approx([60 / 0.7, np.inf, np.inf])


def test_a_ray_that_leaves_the_near_field_goes_on_over_the_far_one():
    plateau = HeightField.of(Grid.around(0, 0, 1, 41, 41), np.full((41, 41), 10.0))
    rays = np.array([(0.1, 0, 1), (1, 0, 1)])
    assert ranges(field(np.zeros((2, 2)), 1), (0, 0, -50), rays, plateau) == pytest.approx([40, 50])


@pytest.mark.parametrize("seed", range(3))
def test_refining_only_the_edges_finds_nearly_what_a_ray_for_every_sample_finds(seed):
    rng = np.random.default_rng(seed)
    boxes = field(np.kron(rng.uniform(3, 25, (20, 20)) * (rng.random((20, 20)) < 0.3), np.ones((16, 16))), 0.5)
    north, east = np.meshgrid(np.linspace(0.5, -0.5, 61), np.linspace(-0.7, 0.7, 81), indexing="ij")
    mesh = np.dstack([np.broadcast_to((*rng.uniform(-5, 5, 2), -80), (61, 81, 3)), north, east, np.ones_like(east)])
    quick, whole = (1 / trace(mesh, None, boxes, 2000.0, 3 / 457, step) for step in (SPAN, 1))
    assert np.ptp(whole) > 20
    assert (np.abs(quick - whole) > 0.4).mean() < 0.01
