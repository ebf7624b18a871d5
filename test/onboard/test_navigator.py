from types import SimpleNamespace

import pytest

from geoloc_ros.errors import InputError, Refusal
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Estimate, Frame, Status
from geoloc_ros.onboard.navigator import Navigator
from geoloc_ros.sensors.ground import Ground

PAD = 47.0, 8.0
ON_PAD = SimpleNamespace(place=PAD, velocity_ned=(0, 0, 0))


class Puppet:
    """A localizer that reports its start for ever, with whatever reason it is given."""

    start = reason = error = None
    inertial = away = False

    def reset(self):
        self.start = None

    def start_at(self, *place):
        self.start = SimpleNamespace(place=place, velocity_ned=(0, 0, 0))

    def step(self, frame):
        if self.error:
            raise self.error
        return Estimate(frame.t_s, Status.COAST if self.start else Status.LOST, self.start, self.reason)


class Bench:
    def __init__(self, folder):
        self.t, self.puppet = 0.0, Puppet()
        self.ground = Ground(folder / "state.json", PAD, lambda: self.t)
        self.onboard = Navigator(lambda camera: self.puppet, self.ground, lambda: self.t)
        self.onboard.use_camera(Camera.from_field_of_view(64, 48, 70))

    def step(self, landed):
        self.t += 0.1
        self.ground.hear_landed(landed)
        return self.onboard.step(Frame(self.t, None, 0.0, landed=landed))

    def named(self):
        return {finding.name for finding in self.onboard.findings()} - {"no_imu"}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_the_start_is_never_given_to_a_localizer_that_began_in_the_air(bench):
    assert bench.step(landed=False).position is None
    assert bench.step(landed=True).position is None
    assert bench.named() == {"no_start"}


def test_a_touchdown_keeps_the_position_that_flight_brought(bench):
    assert [bench.step(landed).position for landed in (True, False, True, True)] == [ON_PAD] * 4


def test_the_pad_is_not_reported_after_a_flight_that_the_camera_missed(bench):
    assert bench.step(landed=True).position == ON_PAD
    bench.ground.hear_landed(False)
    assert bench.step(landed=True).position is None


@pytest.mark.parametrize("refusal", [Refusal.TOO_LOW, Refusal.OFF_MAP])
def test_a_refusal_is_named_in_the_air_only(refusal, bench):
    bench.puppet.reason = refusal
    bench.step(landed=True)
    assert bench.named() == set()
    bench.step(landed=False)
    assert bench.named() == {refusal.value}


def test_a_position_that_cannot_be_sent_for_want_of_a_velocity_is_named(bench):
    bench.step(landed=True)
    bench.puppet.start.velocity_ned = None
    bench.step(landed=False)
    assert bench.named() == {"no_velocity"}


def test_a_new_focal_length_is_a_zoom_and_a_new_size_starts_afresh(bench):
    bench.step(landed=True)
    bench.onboard.use_camera(Camera.from_field_of_view(64, 48, 70).zoomed(1.5))
    assert (bench.onboard.zoom, bench.onboard.placed) == (pytest.approx(1.5), True)
    bench.onboard.use_camera(Camera.from_field_of_view(32, 24, 70))
    assert (bench.onboard.zoom, bench.onboard.placed) == (1, False)


def test_one_bad_stamp_is_not_passed_on_as_lost(bench):
    bench.puppet.reason = Refusal.BAD_STAMP
    assert bench.step(landed=False) is None
    assert bench.named() == {"bad_stamp"}


def test_a_damaged_map_gives_no_position_and_is_named(bench):
    bench.step(landed=True)
    bench.puppet.error = InputError("A block is damaged.")
    assert bench.step(landed=False).status == Status.LOST
    assert bench.named() == {"map_damaged"}
