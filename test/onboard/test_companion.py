"""From samples to MAVLink with a scripted localiser, against what an independent parser reads off the wire."""

import sys
from pathlib import Path

import numpy as np
import pytest

from geoloc_ros.autopilot.settings import Sending
from geoloc_ros.errors import InputError, Refusal
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Estimate, Frame, Position, Status
from geoloc_ros.onboard import companion
from geoloc_ros.onboard.companion import Companion, Setup

sys.path.append(str(Path(__file__).parents[1] / "autopilot"))
import wire


def placed(above_ground_m=100.0, sigma_velocity=0.3, place=(47.0, 8.0), own_tilt=False):
    velocity = None if sigma_velocity is None else (0.0, 0.0, 0.0)
    errors = 3.0, np.eye(2) * 9, 1.0
    return Position(*place, 100.0, None, 0.0, *errors, velocity, sigma_velocity, None, above_ground_m, own_tilt)


class Scripted:
    away = False

    def __init__(self, script):
        self.script, self.frames, self.starts = script, [], []
        self.imu_s, self.heard = [], []  # every stamp, and how many had come by each frame
        self.coasted = []

    @property
    def inertial(self):
        return bool(self.imu_s)

    def coast(self, readings):
        assert self.imu_s[-1] >= readings.t_s
        self.coasted.append(round(readings.t_s, 3))
        position = self.script(readings.t_s)
        return Estimate(readings.t_s, Status.COAST if position else Status.LOST, position, Refusal.NO_IMAGE)

    def hear_imu(self, rows):
        self.imu_s += rows[:, 0].tolist()

    def reset(self):
        pass

    def start_at(self, *place):
        self.starts.append(place)

    def step(self, frame):
        self.frames.append(frame)
        self.heard.append(len(self.imu_s))
        position = self.script(frame.t_s)
        return Estimate(
            frame.t_s, Status.FIX if position else Status.LOST, position, None if position else Refusal.OFF_MAP
        )


@pytest.fixture
def fly(monkeypatch):
    def flown(script, frames=None, gps=(), imu=(), **setup):
        scripted, messages = Scripted(script), []
        monkeypatch.setattr(companion, "Localizer", lambda *_: scripted)
        frames = frames or [Frame(index / 10, None, 100.0) for index in range(50)]
        camera = Camera.from_field_of_view(64, 48, 70)
        computer = Companion(None, camera, Setup(**setup), lambda t_s, data: messages.append((t_s, wire.parse(data))))
        scripted.reasons = [each.withheld and each.withheld.name for each in computer.fly(frames, gps, imu)]
        scripted.valid_s = {round(t_s - 0.2, 1) for t_s, message in messages if message.fix_type == 3}
        return scripted

    return flown


def test_rows_are_sent_exactly_when_a_valid_frame_describes_their_instant(fly):
    flown = fly(lambda t_s: None if t_s < 1 or 2 <= t_s < 3 else placed())
    # The row at 1.9 s is withdrawn at 2.0 s, before its turn comes at 2.1 s.
    assert flown.reasons == ["off_map"] * 10 + [None] * 9 + ["off_map"] * 11 + [None] * 20
    sent_s = {index / 10 for index, reason in enumerate(flown.reasons) if not reason}
    assert sent_s == flown.valid_s - {5.0}  # the last position is carried on


@pytest.mark.parametrize(
    ("position", "sending", "reason"),
    [
        (placed(above_ground_m=210), {}, "too_high"),
        (placed(above_ground_m=210), {"ceiling_m": 300}, None),
        (placed(above_ground_m=2000, own_tilt=True), {}, None),
        (placed(sigma_velocity=None), {}, "no_velocity"),
        (placed(sigma_velocity=2.5), {}, "velocity_uncertain"),
        (placed(sigma_velocity=2.5), {"route": "gps_input"}, None),
    ],
)
def test_a_row_that_the_bridge_holds_back_says_why(fly, position, sending, reason):
    flown = fly(lambda t_s: position, sending=Sending(**sending))
    assert flown.reasons == [reason] * 50
    assert bool(flown.valid_s) == (reason is None)


def test_the_barometer_is_zeroed_again_on_landing(fly):
    heights = [(30.0, False), (-12.0, True), (-12.0, True), (8.0, False)]
    frames = [Frame(index / 10, None, height, landed=landed) for index, (height, landed) in enumerate(heights)]
    assert [frame.height_m for frame in fly(lambda t_s: None, frames).frames] == [30, 0, 0, 20]


def test_only_a_receiver_that_is_given_places_the_aircraft_on_its_pad(fly):
    frames = [Frame(index / 10, None, 0.0, landed=True) for index in range(80)]
    gps = np.array([(index / 5, 46.5, 7.5, 1.0, 0, 0, 0) for index in range(40)])
    assert fly(lambda t_s: None, frames).starts == []
    assert set(fly(lambda t_s: None, frames, gps).starts) == {(46.5, 7.5)}


def imu_rows(seconds, rate_hz=100):
    return np.array([(index / rate_hz, 0, 0, 0, 0, 0, -9.8) for index in range(round(seconds * rate_hz))])


@pytest.mark.parametrize("blocks", [1, 7, 600])
def test_each_frame_follows_the_imu_samples_up_to_its_stamp_and_no_later_one(fly, blocks):
    flown = fly(lambda t_s: placed(), imu=np.array_split(imu_rows(5), blocks))
    assert flown.heard == [1 + 10 * index for index in range(50)]
    assert flown.imu_s == [index / 100 for index in range(len(flown.imu_s))]


def frames_at(stamps):
    return [Frame(t_s, None, 100.0) for t_s in stamps]


def test_a_camera_at_10_hz_leaves_nothing_to_coast(fly):
    assert fly(lambda t_s: placed(), imu=[imu_rows(5)]).coasted == []


@pytest.mark.parametrize("period_s", [0.2, 1, 25])
def test_the_imu_fills_every_tick_between_frames_and_adds_no_row(fly, period_s):
    stamps = np.arange(0, 50.01, period_s)
    flown = fly(lambda t_s: placed(), frames_at(stamps), imu=[imu_rows(50)])
    ticks = {index / 10 for index in range(500)}
    assert flown.coasted == sorted(ticks - set(stamps.round(1)))
    assert flown.valid_s >= ticks
    assert flown.reasons == [None] * len(stamps)


def test_the_fix_stops_when_the_coasting_localiser_says_so(fly):
    flown = fly(lambda t_s: None if 8 <= t_s < 20 else placed(), frames_at([0, 0.1, 20, 20.1]), imu=[imu_rows(21)])
    assert max(t_s for t_s in flown.valid_s if t_s < 19) == pytest.approx(8, abs=0.11)
    assert flown.reasons == [None] * 4


@pytest.mark.parametrize(
    ("imu_s", "cold", "coasted_s"), [(0, False, []), (0.35, False, [0.1, 0.2, 0.3]), (9, True, [])]
)
def test_nothing_is_coasted_beyond_the_imu_or_in_a_cold_replay(fly, imu_s, cold, coasted_s):
    assert fly(lambda t_s: placed(), frames_at([0, 5]), imu=[imu_rows(imu_s)], cold=cold).coasted == coasted_s


@pytest.mark.parametrize(
    "stamps", [[1.7e15, 1.7e15 + 1e5], [5, 5.1, 0, 0.1], [0, 0.1, 1e9, 0.2, 0.3], [0, np.nan, 0.1, np.inf, 0.2]]
)
def test_a_clock_that_jumps_still_gives_each_frame_its_row(fly, stamps):
    flown = fly(lambda t_s: placed(), [Frame(t_s, None, 100.0) for t_s in stamps])
    assert len(flown.reasons) == len(stamps)
    assert flown.reasons[-1] is None


def test_a_damaged_map_stops_a_replay(fly):
    def damaged(t_s):
        raise InputError("A block is damaged.")

    with pytest.raises(InputError, match="damaged"):
        fly(damaged)
