"""Whether the raw IMU arrives, at what rate, and whether it carries the estimate."""

import math

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.causes import Cause, Finding
from geoloc_ros.sensors.imu.stamps import MIN_RATE_HZ
from geoloc_ros.sensors.watch import SILENT_S, Clock, Watch

SETTLING_S = 5.0  # for which an estimate may go without the IMU before that is worth a word
_COUNTED_S = 2.0
_SLOW_HZ = 0.9 * MIN_RATE_HZ  # a link loses a few samples


class ImuHealth:
    def __init__(self, clock: Clock) -> None:
        self._watch = Watch(clock)
        self._since_s, self._count, self._rate_hz = math.nan, 0, math.nan
        self._carried, self._unused_s = False, 0.0
        self.latest_s = -math.inf  # the newest sample's stamp

    def hear(self, rows: Array) -> None:
        """(N, 7) as `IMU_COLUMNS`, with N at least 1."""
        self._watch.mark("imu")
        if not abs(rows[0, 0] - self.latest_s) <= SILENT_S:
            self._since_s, self._count, self._rate_hz = rows[0, 0], -1, math.nan
        self._count, self.latest_s = self._count + len(rows), float(rows[-1, 0])
        if (span_s := self.latest_s - self._since_s) >= _COUNTED_S:
            self._since_s, self._count, self._rate_hz = self.latest_s, 0, self._count / span_s

    def hear_estimate(self, inertial: bool, placed: bool, landed: bool) -> None:
        self._carried = (self._carried or inertial) and not landed
        self._unused_s = self._watch.lasted("unused", placed and not (inertial or landed or self._silent))

    @property
    def _silent(self) -> bool:
        return self._watch.age("imu") > SILENT_S

    def findings(self) -> list[Finding]:
        if self._silent:
            return [(Cause.IMU_STOPPED if self._carried else Cause.NO_IMU).found()]
        if self._rate_hz < _SLOW_HZ:
            return [Cause.IMU_TOO_SLOW.found(f"{self._rate_hz:.0f} Hz.")]
        return [Cause.IMU_UNUSED.found()] if self._unused_s > SETTLING_S else []
