"""The navigator with a raw IMU, on a node's clock: images come late, and a timer asks for the instants between."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from geoloc_ros.errors import Refusal
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Estimate, Frame, Status
from geoloc_ros.onboard.navigator import Navigator
from geoloc_ros.sensors.ground import Ground

PLACE = SimpleNamespace(velocity_ned=(0, 0, 0))


class Inertial:
    """A localizer that always has a position at a frame, and between frames if it `uses_imu`."""

    def __init__(self):
        self.uses_imu, self.failing, self.resets = True, None, 0
        self.imu_s, self.coasted = -np.inf, []
        self.inertial = self.away = False

    def _call(self, name):
        if name == self.failing:
            raise FloatingPointError(name)

    def reset(self):
        self.resets += 1

    def hear_imu(self, rows):
        self._call("hear_imu")
        self.imu_s = rows[-1, 0]

    def learned(self):
        self._call("learned")

    def step(self, frame):
        self.inertial = self.uses_imu and frame.t_s - self.imu_s < 0.5
        return Estimate(frame.t_s, Status.FIX, PLACE, None)

    def coast(self, readings):
        self._call("coast")
        self.coasted.append(readings)
        status, position = (Status.COAST, PLACE) if self.uses_imu else (Status.LOST, None)
        return Estimate(readings.t_s, status, position, Refusal.NO_IMAGE)


class Bench:
    def __init__(self):
        self.ms, self.localizer, self.published = 100_000, Inertial(), []
        self.ground = Ground(None, None, self.now)
        self.navigator = Navigator(lambda camera: self.localizer, self.ground, self.now)
        self.navigator.use_camera(Camera.from_field_of_view(64, 48, 70))

    def now(self):
        return self.ms / 1000

    def run(self, seconds, frame_ms=100, latency_ms=0, imu_ms=10, landed=False):
        """Returns the causes that are named at the end. A period of None silences that sensor."""
        for _ in range(round(seconds * 200)):
            self.ms += 5
            self.ground.hear_landed(landed)
            if imu_ms and self.ms % imu_ms == 0:
                self.navigator.hear_imu(np.array([[self.now(), 0, 0, 0, 0, 0, -9.8]]))
            if frame_ms and (self.ms - latency_ms) % frame_ms == 0:
                estimate = self.navigator.step(Frame((self.ms - latency_ms) / 1000, None, 9.0, landed=landed, zoom=2))
                self.published += [] if self.navigator.overtaken(estimate) else [estimate]
            if self.ms % 50 == 15 and (coasted := self.navigator.coast(lambda t_s: Frame(t_s, None, t_s))):
                self.published.append(coasted[1])
        return {finding.name for finding in self.navigator.findings()}

    @property
    def steps_s(self):
        return [after.t_s - before.t_s for before, after in itertools.pairwise(self.published)]


@pytest.fixture
def bench():
    return Bench()


@pytest.mark.parametrize("latency_ms", [0, 60, 200, 300])
@pytest.mark.parametrize("frame_ms", [35, 100])
def test_a_healthy_camera_leaves_nothing_to_coast_however_late_it_is(bench, frame_ms, latency_ms):
    assert bench.run(5, frame_ms, latency_ms) == set()
    assert bench.localizer.coasted == []


@pytest.mark.parametrize("latency_ms", [0, 60, 200, 450])
@pytest.mark.parametrize("frame_ms", [200, 500, 1000])
def test_a_slow_camera_is_filled_in_to_10_hz_and_is_no_fault(bench, frame_ms, latency_ms):
    assert bench.run(6, frame_ms, latency_ms) == set()
    assert len(bench.published) >= 50
    assert bench.steps_s[2:] == pytest.approx([0.1] * (len(bench.steps_s) - 2))


def test_a_coast_has_the_readings_of_its_instant_and_the_last_frame_s_zoom(bench):
    bench.run(2, frame_ms=500)
    assert {(each.height_m - each.t_s, each.zoom) for each in bench.localizer.coasted} == {(0, 2)}


@pytest.mark.parametrize("latency_ms", [0, 200, 480])
def test_stamps_rise_through_a_dead_camera_and_its_return_with_another_latency(bench, latency_ms):
    bench.run(1)
    bench.run(20, frame_ms=None)
    assert bench.now() - bench.published[-1].t_s < 0.25
    bench.run(2, latency_ms=latency_ms)
    assert 0 < min(bench.steps_s) <= max(bench.steps_s) < 0.21


def test_frames_are_passed_on_again_after_the_clock_is_reset(bench):
    bench.run(2, frame_ms=500)
    bench.ms, bench.published = 10_000, []
    bench.run(2, frame_ms=500)
    assert bench.published[0].t_s == 10.5
    assert max(bench.steps_s) < 0.11


def test_a_position_that_does_not_rest_on_the_imu_is_not_withdrawn_or_overtaken_between_frames(bench):
    bench.localizer.uses_imu = False
    bench.run(4, frame_ms=200, latency_ms=480)
    assert [estimate.status for estimate in bench.published] == [Status.FIX] * 20


def test_an_aircraft_on_the_ground_gets_no_lasting_fix_without_its_camera(bench):
    bench.run(3, frame_ms=None, landed=True)
    assert bench.published == []
    bench.run(1, landed=True)
    bench.run(10, frame_ms=None, landed=True)
    assert bench.now() - bench.published[-1].t_s > 7


@pytest.mark.parametrize(("imu_ms", "named"), [(None, {"no_imu"}), (40, {"imu_too_slow"}), (25, set())])
def test_an_imu_that_is_missing_or_under_40_hz_is_named(bench, imu_ms, named):
    assert bench.run(3, imu_ms=imu_ms) == named
    assert bench.run(4.1) == set()


def test_an_imu_that_stops_in_flight_is_named_until_it_returns_or_the_aircraft_lands(bench):
    bench.run(3)
    assert bench.run(2, imu_ms=None) == {"imu_stopped"}
    assert [bench.run(0.5) for _ in range(6)] == [set()] * 6
    assert bench.run(2, imu_ms=None, landed=True) == {"no_imu"}


def test_an_imu_that_arrives_but_carries_no_estimate_is_named_in_flight(bench):
    bench.localizer.uses_imu = False
    assert (bench.run(9, landed=True), bench.run(3), bench.run(3)) == (set(), set(), {"imu_unused"})


@pytest.mark.parametrize("failing", ["hear_imu", "coast"])
def test_an_error_between_frames_starts_the_tracking_afresh_and_is_named(bench, failing):
    bench.run(1)
    bench.localizer.failing = failing
    assert "internal_error" in bench.run(0.5, frame_ms=None)
    assert bench.localizer.resets


def test_an_error_in_what_was_learned_is_named_and_keeps_the_track(bench):
    bench.localizer.failing = "learned"
    assert bench.navigator.learned() is None
    assert (bench.run(0.5), bench.localizer.resets) == ({"internal_error"}, 0)
