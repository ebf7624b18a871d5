"""The instants between images at which the IMU alone is asked for a position."""

import math

from geoloc_ros.autopilot.sender import PERIOD_S
from geoloc_ros.sensors.telemetry import CLOCK_RESET_S, SAME_INSTANT_S
from geoloc_ros.sensors.watch import Clock, Watch

_GRACE_S = PERIOD_S / 2  # by which a 10 Hz camera's next image may be late
_MAX_LAG_S = 0.3  # the bridge then carries an estimate for a quarter of a second at most
_IMU_FLOWS_S = 0.5
# Longer, and an aircraft whose camera has died on the pad would keep its fix, and could take off.
_ON_GROUND_S = 2.5


class Schedule:
    """The instants continue the last image's stamp at 10 Hz, and lag the clock as that image did.

    So a camera that is late but steady leaves none to fill, and one that returns follows on from them.
    """

    def __init__(self, clock: Clock) -> None:
        self._watch = Watch(clock)
        self._frame_s = self._taken_s = self._filled_s = -math.inf
        self._lag_s = 0.0

    def hear_frame(self, t_s: float) -> None:
        """Call it once the frame is done with, so that a slow match is not taken for a silent camera."""
        self._watch.mark("frame")
        self._frame_s, self._lag_s = t_s, min(max(self._watch.now() - t_s, 0.0), _MAX_LAG_S)
        if t_s < self._taken_s - CLOCK_RESET_S:
            self._taken_s = self._filled_s = -math.inf

    def fill(self, t_s: float) -> None:
        """An estimate of this instant has been passed on."""
        self._filled_s = t_s

    def overtook(self, t_s: float) -> bool:
        return t_s <= self._filled_s + SAME_INSTANT_S

    def take(self, imu_s: float, landed: bool) -> float | None:
        """The newest instant that is due, once. `imu_s` is the stamp of the IMU's newest sample."""
        now_s, silent_s = self._watch.now(), self._watch.age("frame")
        if not (silent_s < (_ON_GROUND_S if landed else math.inf) and abs(now_s - imu_s) <= _IMU_FLOWS_S):
            return None
        latest_s = min(now_s - self._lag_s - _GRACE_S, imu_s)
        periods = (latest_s + SAME_INSTANT_S - self._frame_s) // PERIOD_S
        t_s = self._frame_s + periods * PERIOD_S
        if not (periods >= 1 and t_s > self._taken_s + PERIOD_S / 2):
            return None
        self._taken_s = t_s
        return t_s
