import sys
from pathlib import Path

import pytest
import rclpy

sys.path += [str(Path(__file__).parent), str(Path(__file__).parent.parent / "autopilot")]  # bench.py and wire.py
pytest.register_assert_rewrite("bench")


@pytest.fixture(scope="session", autouse=True)
def _ros():
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.exit("These tests publish made-up MAVLink, so they run only without a network. Use test/ros/run.sh.")
    rclpy.init()
    yield
    rclpy.try_shutdown()


@pytest.fixture(scope="session")
def built_in(tmp_path_factory):
    """The built-in map, and the first seconds of the built-in flight."""
    from geoloc_ros.sim.demo import write_demo

    return write_demo(tmp_path_factory.mktemp("built-in"), duration_s=10)


@pytest.fixture(scope="session")
def winter():
    from geoloc_ros.sim.world import world_ground

    return world_ground("winter")
