"""Against an autopilot that grants, denies and forgets rates as PX4 and ArduPilot do."""

import math
from collections import defaultdict

from geoloc_ros.autopilot.settings import Route
from geoloc_ros.autopilot.streams import Streams

PX4_ONBOARD = {105: 50, 31: 50, 141: 10, 245: 5}


class Autopilot:
    def __init__(self, route, rates=(), most_hz=math.inf):
        self.t, self.rates, self.most_hz = 0.0, defaultdict(float, rates), most_hz
        self.streams = Streams(Route(route), lambda: self.t)
        self.asked, self.absent, self.link_share, self.answers = [], {124}, 1.0, True

    def run(self, seconds, gimbal=False):
        """Returns what was asked for meanwhile."""
        before = len(self.asked)
        for _ in range(round(seconds * 4)):
            self.t += 0.25
            for message_id in self.rates.keys() - self.absent:
                hz = self.rates[message_id] * self.link_share
                self.streams.hear(message_id, math.floor(self.t * hz) - math.floor((self.t - 0.25) * hz))
            if request := self.streams.request(gimbal):
                self.asked.append(request)
                if self.answers and request[1] <= self.most_hz:
                    self.rates[request[0]] = request[1]
                if self.answers:
                    self.streams.hear_answer(request[1] <= self.most_hz)
        return self.asked[before:]


def test_px4_in_onboard_mode_is_asked_once_for_a_faster_imu():
    assert Autopilot("hil_gps", PX4_ONBOARD).run(120) == [(105, 100)]


def test_px4_in_normal_mode_is_asked_for_all_that_is_too_slow():
    px4 = Autopilot("global_position_sensor", {31: 10, 141: 1, 245: 1})
    px4.run(4)
    assert px4.rates == PX4_ONBOARD | {105: 100}


def test_a_higher_rate_that_the_user_has_set_stays():
    assert Autopilot("hil_gps", PX4_ONBOARD | {105: 200}).run(60) == []


def test_plane_which_denies_over_40_hz_is_asked_for_less():
    plane = Autopilot("gps_input", {30: 1, 29: 1}, most_hz=40)
    plane.run(7)
    assert plane.rates == {27: 40, 30: 25, 29: 10, 245: 5, 24: 5, 124: 5, 193: 1}
    plane.run(10)
    assert {message_id for message_id, _ in plane.run(60)} == {124}  # a second GPS may yet appear
    assert plane.streams.findings() == []


def test_rates_that_a_ground_station_resets_again_and_again_are_restored_in_full():
    copter = Autopilot("gps_input")
    for _ in range(5):
        copter.run(20)
        copter.rates.update({27: 2, 30: 4, 29: 2})
        copter.run(5)
        assert [copter.rates[message_id] for message_id in (27, 30, 29)] == [100, 50, 10]


def test_a_link_that_cannot_carry_the_rates_is_asked_for_less_and_then_seldom_and_is_named():
    px4 = Autopilot("hil_gps")
    px4.link_share = 0.3
    px4.run(30)
    assert px4.rates[105] == 50
    assert px4.run(60).count((105, 50)) == 3
    (finding,) = px4.streams.findings()
    assert (finding.name, "HIGHRES_IMU comes at 15 Hz of 50." in finding.text) == ("slow_streams", True)
    px4.link_share = 1.0
    px4.run(5)
    assert px4.streams.findings() == []


def test_a_stream_that_a_full_link_slows_but_leaves_fast_enough_keeps_its_rate():
    px4 = Autopilot("hil_gps")
    px4.link_share = 0.5
    px4.run(60)
    assert (px4.rates[105], px4.streams.findings()) == (100, [])


def test_a_request_that_is_never_answered_does_not_hold_up_the_rest():
    px4 = Autopilot("hil_gps")
    px4.answers = False
    assert {message_id for message_id, _ in px4.run(12)} == PX4_ONBOARD.keys()
    px4.answers = True
    px4.run(30)
    assert px4.rates[105] == 100


def test_an_autopilot_that_returns_is_asked_for_the_best_rate_again():
    autopilot = Autopilot("gps_input", most_hz=40)
    autopilot.run(20)
    autopilot.most_hz = math.inf
    autopilot.streams.restart()
    autopilot.run(5)
    assert autopilot.rates[27] == 100


def test_a_gimbal_s_attitude_is_asked_for_only_while_it_is_wanted():
    px4 = Autopilot("hil_gps", PX4_ONBOARD | {105: 100})
    assert (px4.run(10), px4.run(10, gimbal=True)) == ([], [(285, 20)])
