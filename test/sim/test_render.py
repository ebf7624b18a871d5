import cv2
import numpy as np
import pytest

from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import FLAT, Terrain
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.render import Renderer

FRAME = LocalFrame(47.0, 8.0)
PINHOLE = Camera(640, 480, 500, 500, 319.5, 239.5)
BARREL = Camera(645, 483, 500, 505, 310, 250, (-0.2, 0.05, 0.001, -0.001, 0))
SLOPE = Terrain(Grid.around(0, 0, 10, 41, 41), np.tile(np.linspace(-40, 40, 41), (41, 1)))  # rises 0.2 m a metre east
CLIFF = Terrain(SLOPE.grid, SLOPE.heights * 6)  # 50°
FISHEYE = Camera(640, 480, 300, 302, 325, 235, (0.03, -0.01, 0.002, 0), fisheye=True)


def spot(north, east, terrain=FLAT):
    """Black ground, 400 m wide, with one soft light on it."""
    along = (np.arange(1600) - 799.5) * 0.25
    light = np.exp(-((-along[:, None] - north) ** 2 + (along - east) ** 2) / (2 * 0.4**2))
    return Ground.of_picture(np.repeat(np.rint(light * 250).astype(np.uint8)[..., None], 3, 2), FRAME, 0.25, terrain)


def centroid(image, near):
    left, top = np.rint(near).astype(int) - 30
    moments = cv2.moments(image[top : top + 61, left : left + 61, 0])
    return left + moments["m10"] / moments["m00"], top + moments["m01"] / moments["m00"]


def test_a_level_camera_heading_east_sees_north_on_its_left():
    image = Renderer(spot(20, 10), PINHOLE)(np.array([0, 0, -100.0]), rotation(90, 0, 0))
    expected = (319.5 - 20 * 5, 239.5 - 10 * 5)
    assert centroid(image, expected) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("camera", "height", "attitude", "terrain"),
    [
        (PINHOLE, 100, (120, -9, 5), FLAT),
        (PINHOLE, 260, (200, 3, -2), FLAT),
        (PINHOLE, 70, (20, 45, 0), FLAT),
        (BARREL, 100, (300, 5, -10), FLAT),
        (PINHOLE, 100, (10, 10, 10), SLOPE),
        (PINHOLE, 25, (25, 60, 0), FLAT),
        (PINHOLE, 45, (25, 60, 0), CLIFF),
        (FISHEYE, 60, (100, 10, 5), FLAT),
    ],
)
def test_a_point_on_the_ground_appears_where_opencv_projects_it(camera, height, attitude, terrain):
    rise = terrain.heights[0, -1] / 200 if terrain.known else 0
    point, position = np.array([41.3, 17.6, -17.6 * rise]), np.array([3.0, -2, -height])
    image = Renderer(spot(*point[:2], terrain), camera)(position, rotation(*attitude))
    ahead, right, down = rotation(*attitude).T @ (point - position)
    lens = camera.matrix, np.array(camera.distortion or (0.0,) * 4)
    model = cv2.fisheye if camera.fisheye else cv2
    expected = model.projectPoints(np.array([[[right, -ahead, down]]]), np.zeros(3), np.zeros(3), *lens)[0].ravel()
    assert image.shape == (camera.height, camera.width, 3)
    assert centroid(image, expected) == pytest.approx(expected, abs=0.1 if attitude[1] < 60 else 0.25)


def test_stripes_finer_than_a_pixel_turn_grey_and_do_not_alias():
    stripes = np.zeros((3000, 3000, 3), np.uint8)
    stripes[:, ::2] = 200
    image = Renderer(Ground.of_picture(stripes, FRAME, 0.1), PINHOLE)(np.array([0, 0, -110.0]), rotation(7, 0, 0))
    assert np.abs(image.astype(int) - 100).max() <= 1


@pytest.mark.parametrize(("north", "height"), [(0, 0.5), (0, 8), (5000, 100)])
def test_ground_too_close_or_beyond_the_imagery_has_texture_that_stays_put(north, height):
    render = Renderer(Ground.of_picture(np.full((200, 200, 3), 120, np.uint8), FRAME, 0.5), PINHOLE)
    first, second = (
        render(np.array([north, east, -height]), np.eye(3))[..., 1].astype(float) for east in (0, height * 450 / 500)
    )
    assert first.std() > 5
    assert np.corrcoef(first[:, 450:].ravel(), second[:, :-450].ravel())[0, 1] > 0.99


def test_a_long_flight_over_huge_imagery_reads_it_by_window():
    asked = []

    def read(grid):
        asked.append(grid.rows * grid.columns)
        return np.full((*grid.shape, 3), 77, np.uint8), np.ones(grid.shape, bool)

    render = Renderer(Ground(FRAME, Grid.around(0, 0, 0.2, 100_000, 100_000), read), PINHOLE)
    assert all((render(np.array([north, 0, -100.0]), np.eye(3)) == 77).all() for north in range(0, 400, 10))
    assert sum(asked) < 3 * (500 / 0.2) * (128 / 0.2)  # the swath is 500 m by 128 m


def test_sky_begins_at_the_horizon():
    black = Ground.of_picture(np.zeros((100, 100, 3), np.uint8), FRAME, 200.0)
    sky = Renderer(black, PINHOLE)(np.array([0, 0, -10.0]), rotation(0, 80, 0))[..., 2] > 200
    horizon = 239.5 - 500 * np.tan(np.radians(10))
    assert sky[: int(horizon) - 1].all()
    assert not sky[int(horizon) + 6 :].any()


def test_the_renderer_uses_none_of_the_localisers_rays(monkeypatch):
    expected = Renderer(spot(20, 10, SLOPE), BARREL)(np.array([0, 0, -100.0]), np.eye(3))
    for owner, name in ((Camera, "rays"), (Camera, "project"), (Terrain, "intersect"), (Terrain, "elevation")):
        monkeypatch.delattr(owner, name)
    assert np.array_equal(Renderer(spot(20, 10, SLOPE), BARREL)(np.array([0, 0, -100.0]), np.eye(3)), expected)


def test_a_pose_that_is_not_a_number_is_refused():
    with pytest.raises(ValueError, match="finite"):
        Renderer(spot(0, 0), PINHOLE)(np.array([np.nan, 0, -100.0]), np.eye(3))
