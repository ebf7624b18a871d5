import struct

import pytest
import wire

from geoloc_ros.autopilot.bridge import Bridge
from geoloc_ros.autopilot.settings import BridgeSettings


class Bench:
    """A bridge beside a healthy localizer and MAVROS, on a clock of our own."""

    def __init__(self, solution, **settings):
        self.t, self.solution = 1000.0, solution
        self.bridge = Bridge(BridgeSettings(**settings), lambda: self.t)
        self.bridge.hear_height(100)
        self.frames, self.readings, self.own_tilt = [], [], None

    def run(self, seconds, echo=True, fused=True, timesync_ms=2, receiver_m=None, instance=0, **estimate):
        for _ in range(round(seconds * 10)):
            self.t += 0.1
            self.bridge.hear_state(True)
            self.bridge.hear_timesync(timesync_ms)
            self.bridge.hear_estimator(fused, False, False)
            if self.own_tilt is not None:
                self.bridge.hear_own_tilt(self.own_tilt)
            self.bridge.hear_localizer(self.t, lost=False)
            self.bridge.hear_solution(
                self.solution(self.t, **{"north_m": self.t - 1000, "velocity_ned": (1, 0, 0)} | estimate)
            )
            if frame := self.bridge.tick():
                self.frames.append(message := wire.parse(frame))
                if echo:
                    self.readings.append(self.bridge.hear_gps(1 - instance, message.lat / 1e7, message.lon / 1e7, 3))
            if receiver_m is not None:
                place = self.solution(0, self.t - 0.11 - 1000 + receiver_m)
                self.readings.append(self.bridge.hear_gps(instance, place.lat, place.lon, 1))
            self.named = {finding.name for finding in self.bridge.findings()}
        return self.named


def test_a_healthy_system_has_no_findings(solution):
    assert Bench(solution).run(40) == set()


def test_a_missing_echo_is_named(solution):
    bench = Bench(solution)
    assert bench.run(4, echo=False) == {"not_echoed"}
    assert bench.run(0.2) == set()


def test_a_fix_that_is_echoed_but_never_fused_is_named(solution):
    bench = Bench(solution)
    assert bench.run(25, fused=False) == set()
    assert bench.run(10, fused=False) == {"not_fused"}


@pytest.mark.parametrize(("flags", "named"), [(831, set()), (167, {"not_fused"}), (831 + 32768, {"not_fused"})])
def test_ardupilot_s_own_report_says_whether_it_fuses(flags, named, solution):
    bench = Bench(solution, route="gps_input")
    bench.run(35, fused=False)
    bench.bridge.hear_ekf_report(struct.unpack("<3Q", struct.pack("<5fH2x", 0.1, 0.2, 0.3, 0.4, 0.5, flags)))
    assert bench.run(1, fused=False) == named


@pytest.mark.parametrize("route", ["hil_gps", "gps_input"])
def test_the_fix_stops_above_the_ceiling_after_a_warning_and_returns_below_it(route, solution):
    bench = Bench(solution, route=route)
    for height_m, named, fix_type in [
        (170, set(), 3),
        (190, {"near_ceiling"}, 3),
        (210, {"too_high", "no_position"}, 1),
        (170, set(), 3),
    ]:
        bench.bridge.hear_height(height_m)
        assert bench.run(0.7) == named  # the delay, and five frames
        assert [message.fix_type for message in bench.frames[-5:]] == [fix_type] * 5


def test_nothing_is_sent_until_a_height_shows_that_the_aircraft_is_under_the_ceiling(solution):
    bench = Bench(solution)
    bench.bridge = Bridge(BridgeSettings(), lambda: bench.t)
    assert bench.run(1) == {"no_position"}
    assert bench.frames == []


@pytest.mark.parametrize(("then", "within_s"), [(False, 0.1), (None, 1.2)])
def test_a_tilt_of_our_own_lifts_the_ceiling_until_it_is_denied_or_no_longer_stated(then, within_s, solution):
    bench = Bench(solution)
    bench.own_tilt = True
    for height_m in (190, 2000):
        bench.bridge.hear_height(height_m)
        assert (bench.run(2), bench.frames[-1].fix_type) == (set(), 3)
    bench.own_tilt = then
    assert (bench.run(within_s), bench.frames[-1].fix_type) == ({"too_high", "no_position"}, 1)


@pytest.mark.parametrize(("route", "named"), [("hil_gps", {"error_too_large"}), ("gps_input", set())])
def test_an_error_that_px4_would_discard_is_named(route, named, solution):
    assert Bench(solution, route=route).run(2, sigma_m=49) == set()
    assert Bench(solution, route=route).run(2, sigma_m=55) == named


def test_shadow_mode_has_no_ceiling(solution):
    bench = Bench(solution, shadow=True)
    bench.bridge.hear_height(900)
    assert bench.run(7, receiver_m=4) == set()
    assert bench.readings[-1].error_ne


def test_stamps_that_mavros_cannot_synchronise_are_named(solution):
    assert Bench(solution).run(5, timesync_ms=25) == {"no_timesync"}


def test_a_velocity_too_uncertain_for_hil_gps_is_not_sent(solution):
    bench = Bench(solution)
    assert "velocity_uncertain" in bench.run(2, sigma_velocity=3)
    assert bench.frames == []


def test_an_older_velocity_does_not_stand_in_for_one_that_has_become_uncertain(solution):
    bench = Bench(solution)
    bench.run(2)
    bench.run(0.8, sigma_velocity=3)
    assert bench.frames[-1].time_usec / 1e6 == pytest.approx(1002)


def test_our_own_echo_is_never_taken_for_a_receiver(solution):
    bench = Bench(solution)
    bench.run(20)
    late = bench.frames[-45]  # ArduPilot repeats the last for 4 s
    assert not any([*bench.readings, bench.bridge.hear_gps(0, late.lat / 1e7, late.lon / 1e7, 3)])


def test_the_echo_of_a_bridge_that_died_is_not_taken_for_a_receiver(solution):
    bench = Bench(solution, shadow=True)
    bench.run(4.5, receiver_m=0)
    assert not any(bench.readings)


def test_shadow_mode_sends_nothing_and_measures_the_error(solution):
    bench = Bench(solution, shadow=True)
    assert bench.run(6) == {"no_receiver"}
    assert bench.run(2, receiver_m=4) == set()
    assert bench.frames == []
    assert bench.readings[-1].error_ne == pytest.approx((-4, 0), abs=0.01)


@pytest.mark.parametrize("instance", [0, 1])
def test_only_a_lasting_disagreement_with_a_receiver_is_spoofing(instance, solution):
    bench = Bench(solution)
    assert bench.run(12, receiver_m=8, instance=instance) == set()
    assert bench.run(4, receiver_m=60, instance=instance) == set()
    assert bench.run(1, receiver_m=2, instance=instance) == set()
    assert bench.run(6, receiver_m=60, instance=instance) == {"spoofing"}
    assert bench.run(4, receiver_m=2, instance=instance) == set()
    assert bench.frames[-1].lat / 1e7 * 110_574 == pytest.approx(26.8, abs=0.05)  # the receiver never steers us
