import math
from dataclasses import dataclass

import numpy as np
import pytest

from geoloc_ros.flights.score import miss
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.sim.demo import tour, write_map
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.world import world_ground


@pytest.fixture(scope="session")
def summer(tmp_path_factory):
    """The built-in world's map."""
    return Map.open(write_map(tmp_path_factory.mktemp("world") / "summer"))


@pytest.fixture(scope="session")
def simulate():
    """Flights over the built-in world in winter, by default along the demo's tour."""
    winter = world_ground("winter")

    def frames(duration_s, route=None, takeoff=False, ground=winter, **options):
        trajectory = Multicopter(tour() if route is None else np.array(route, float), takeoff=takeoff)
        return list(Simulation(ground, trajectory, duration_s=duration_s, **options))

    return frames


@pytest.fixture(scope="session")
def cruise(simulate):
    return simulate(20)


@dataclass
class Flown:
    estimates: list
    truths: list

    def __getitem__(self, frames):
        return Flown(self.estimates[frames], self.truths[frames])

    @property
    def positions(self):
        return [estimate.position for estimate in self.estimates if estimate.position]

    @property
    def misses(self):
        pairs = zip(self.estimates, self.truths, strict=True)
        return [miss(each.position, (truth.lat, truth.lon)) for each, truth in pairs if each.position]

    @property
    def placed(self):
        return len(self.positions) / len(self.estimates)

    @property
    def median_m(self):
        return np.median([each.error_m for each in self.misses])

    @property
    def slip_m_s(self):
        pairs = zip(self.estimates, self.truths, strict=True)
        return math.sqrt(np.mean([math.dist(e.position.velocity_ned, t.velocity_ned) ** 2 for e, t in pairs]))

    @property
    def reasons(self):
        return {estimate.reason.value for estimate in self.estimates if estimate.reason}

    @property
    def statuses(self):
        return {estimate.status.value for estimate in self.estimates}


@pytest.fixture
def fly(summer):
    """Runs frames through a Localizer. Any false fix fails the test."""

    def flown(pairs, settings=None, area=summer, start=None, live=False):
        localizer = Localizer(area, CAMERA, settings, live)
        if start:
            localizer.start_at(*start)
        result = Flown([localizer.step(frame) for frame, _ in pairs], [truth for _, truth in pairs])
        assert not any(each.false for each in result.misses)
        return result

    return flown
