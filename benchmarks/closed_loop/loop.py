"""One flight with an estimator between the bridge's MAVLink and the localiser's attitude and IMU.

The aircraft follows its route, and does not steer by the estimate.
"""

import math
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from benchmarks.campaign.flying import decoded, scored
from benchmarks.closed_loop.estimator import FIELD_GAUSS, Estimator, Fix, Readings, State
from benchmarks.closed_loop.staging import stage
from geoloc_ros.autopilot.sender import PERIOD_S
from geoloc_ros.autopilot.settings import BridgeSettings, Sending
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.onboard.companion import Companion, Setup
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.sensors import Instruments, angles_deg

LEAD_IN_S = 90.0  # flown on a receiver before the companion is switched on, so that the estimator has settled
_HANDOVER_S = 20.0  # the receiver lasts until our first fix, or this much longer
_IMU_HZ = 50  # HIGHRES_IMU's rate
_COMPASS_GAUSS = 0.003
_NO_CEILING = Sending(ceiling_m=10_000)
_SAME_S = 1e-3


@dataclass(frozen=True)
class Looped:
    """Its times count from when the companion is switched on."""

    height_m: float
    imagery: str
    duration_s: float
    sent: np.ndarray  # the campaign's `SAMPLE`s of our valid fixes
    estimated: np.ndarray  # and of the estimator's position, at each frame
    tilt_deg: np.ndarray  # the error of its tilt then
    resets: int


def sensed(simulation: Simulation, seed: int) -> list[Readings]:
    """The autopilot's sensors, with the simulator's usual errors of compass and barometer."""
    per_period, instruments = round(_IMU_HZ * PERIOD_S), Instruments(Errors(), seed)
    rows = np.vstack(list(simulation.imu(_IMU_HZ)))
    blocks = rows[: len(rows) // per_period * per_period].reshape(-1, per_period, 7)
    t_s = np.arange(1, len(blocks) + 1) * PERIOD_S
    field = Rotation.from_euler("Z", -instruments.compass_bias_deg, degrees=True).apply(FIELD_GAUSS)
    fields = simulation.motion.attitude(t_s).apply(field, inverse=True)
    fields += np.random.default_rng([seed, 101]).normal(0, _COMPASS_GAUSS, fields.shape)
    heights_m = map(instruments.height, t_s, -simulation.motion.position(t_s)[:, 2])
    return list(map(Readings, t_s.tolist(), blocks, fields, heights_m))


class Autopilot:
    """Runs an estimator on its sensors and on what the bridge sends, and gives what PX4 would stream back."""

    def __init__(self, estimator: Estimator, readings: list[Readings], gps: np.ndarray) -> None:
        """`gps` is a receiver's rows, as `GPS_COLUMNS`. It is heard until the first valid fix of ours."""
        self._estimator, self._unheard, self._delay_s = estimator, deque(readings), BridgeSettings().delay_s
        self._readings, self._rows = readings, np.vstack([each.imu for each in readings])
        self._receiver = deque(Fix(row[0] + self._delay_s, *row[1:4], row[4:]) for row in gps)
        self._parser, self._biases = mavlink.MAVLink(None), np.zeros(6)
        self.fixes: list[Fix] = []  # ours
        self.states: list[State] = []  # from which each frame's attitude was taken

    def run_until(self, t_s: float) -> State:
        while self._unheard and self._unheard[0].t_s <= t_s + _SAME_S:
            self._estimator.hear_readings(readings := self._unheard.popleft())
            while self._receiver and self._receiver[0].t_s <= readings.t_s + _SAME_S:
                self._estimator.hear_fix(self._receiver.popleft())
        state = self._estimator.state()
        self._biases = state.biases
        return state

    def hear(self, now_s: float, frame: bytes) -> None:
        """The companion's link."""
        if fix := decoded(self._parser, frame):
            self.run_until(now_s)
            self._receiver.clear()
            self.fixes.append(Fix(now_s, *fix[:3], np.array(fix[3:])))
            self._estimator.hear_fix(self.fixes[-1])

    def frames(self, simulation: Simulation) -> Iterator[Frame]:
        """With the estimator's attitude.

        The companion takes a frame before it sends the fixes that lead up to it. So the estimator stops at the frame
        before, and its gyroscope carries the attitude on: our fixes reach that attitude up to one frame late.
        """
        before_s = simulation.times_s[0]
        for frame, _ in simulation:
            self.states.append(state := self.run_until(before_s))
            rows, attitude = (
                self._rows[slice(*np.searchsorted(self._rows[:, 0], (state.t_s, frame.t_s)))],
                state.ned_from_body,
            )
            for turn in Rotation.from_rotvec((rows[:, 1:4] - state.biases[:3]) / _IMU_HZ).as_matrix():
                attitude = attitude @ turn
            yaw, pitch, roll = angles_deg(attitude)
            yield replace(frame, yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll)
            before_s = frame.t_s

    def imu(self, from_s: float) -> Iterator[np.ndarray]:
        """As HIGHRES_IMU: less the biases that the estimator holds when each block is drawn."""
        return (each.imu - (0, *self._biases) for each in self._readings if each.t_s > from_s)


def fly(estimator: Estimator, height_m: float, minutes: float, seed: int, built_in: bool, imu: bool = True) -> Looped:
    """Without `imu` the localiser borrows the estimator's tilt, and the ceiling that guards against that is lifted."""
    staged = stage(height_m, LEAD_IN_S + 60 * minutes, seed, built_in, Setup() if imu else Setup(sending=_NO_CEILING))
    simulation, gps = staged.simulation, staged.simulation.gps()
    simulation.times_s = simulation.times_s[simulation.times_s >= LEAD_IN_S]
    autopilot = Autopilot(estimator, sensed(simulation, seed), gps[gps[:, 0] < LEAD_IN_S + _HANDOVER_S])
    with tempfile.TemporaryDirectory() as scratch:
        companion = Companion(
            Map.open(staged.build_map(Path(scratch))), simulation.camera, staged.setup, autopilot.hear
        )
        deque(companion.fly(autopilot.frames(simulation), imu=autopilot.imu(LEAD_IN_S) if imu else ()), maxlen=0)

    ticks_s, delay_s = np.arange(LEAD_IN_S, simulation.duration_s, PERIOD_S), BridgeSettings().delay_s
    sent = [(fix.t_s - delay_s, fix.lat, fix.lon, fix.sigma_m, *fix.velocity_ned) for fix in autopilot.fixes]
    states = autopilot.states
    estimated = [(state.t_s, *state.place, *[math.nan] * 4) for state in states]
    true_down = simulation.motion.attitude(np.array([state.t_s for state in states])).as_matrix()[:, 2]
    cosines = np.sum(true_down * [state.ned_from_body[2] for state in states], axis=1)
    return Looped(
        height_m,
        staged.site.source.name,
        len(ticks_s) * PERIOD_S,
        *(scored(staged, rows, ticks_s) for rows in (sent, estimated)),
        np.degrees(np.arccos(cosines.clip(-1, 1))),
        states[-1].resets - states[0].resets,
    )
