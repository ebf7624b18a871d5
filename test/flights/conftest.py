import cv2
import numpy as np
import pytest

from geoloc_ros.geometry.camera import Camera
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sim.demo import write_map
from geoloc_ros.sim.world import world_ground


@pytest.fixture(scope="session")
def camera():
    return Camera(96, 64, 80.0, 81.0, 47.0, 32.0, (-0.1, 0.02, 0.0, 0.0, 0.0))


@pytest.fixture(scope="session")
def items():
    """40 frames at 10 Hz, turning through north in the south-west of the world. Red gives each frame's number."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (64, 200), np.uint8), (0, 0), 1)
    flight = []
    for index in range(40):
        image = np.dstack(
            [np.full((64, 96), 6 * index, np.uint8), texture[:, 2 * index :][:, :96], np.full((64, 96), 40, np.uint8)]
        )
        frame = Frame(index / 10, image, 100 + index / 4, (340 + index) % 360, 12 - index / 8, index / 4 - 6)
        flight.append((frame, (-34.2 + index * 1e-5, -58.8 - index * 2e-5)))
    return flight


@pytest.fixture(scope="session")
def assert_holds(items):
    """Check that a flight is the first `count` of `items`: its times, heights, angles, truth and images."""

    def check(flight, count=40):
        assert len(flight.records) == count
        for (name, frame), (written, place) in zip(flight.frames(), items, strict=False):
            assert frame.t_s - flight.records[0].t_s == pytest.approx(written.t_s, abs=1e-4)
            assert frame.height_m == pytest.approx(written.height_m, abs=0.02)
            assert (frame.yaw_deg - written.yaw_deg + 180) % 360 == pytest.approx(180, abs=0.02)
            assert (frame.pitch_deg, frame.roll_deg) == pytest.approx((written.pitch_deg, written.roll_deg), abs=0.02)
            assert flight.truth[name] == pytest.approx(place, abs=2e-7)
            assert frame.image.mean((0, 1)) == pytest.approx(written.image.mean((0, 1)), abs=2.9)
            assert not frame.landed

    return check


@pytest.fixture(scope="session")
def world():
    return world_ground("summer")


@pytest.fixture(scope="session")
def area(tmp_path_factory):
    """A map of the built-in world."""
    return Map.open(write_map(tmp_path_factory.mktemp("world") / "demo"))
