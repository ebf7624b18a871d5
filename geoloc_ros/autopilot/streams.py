"""The messages that we ask the autopilot to stream, and when to ask again. No ROS here."""

from dataclasses import dataclass
from typing import NamedTuple

from geoloc_ros.autopilot.causes import Cause, Finding
from geoloc_ros.autopilot.settings import Route
from geoloc_ros.sensors.watch import Clock, Watch

EKF_STATUS_REPORT = 193
_COUNTED_S = 2.0
_ENOUGH = 0.8  # of the rate asked for, as an autopilot's scheduler rounds it and a link loses some
_ANSWER_S = 3.0  # MAVROS gives up after 1 s, and one that was restarted never answers
_TRIES = 2  # at each rate, as MAVROS reports a lost answer as it does a denial
_RETRY_S = 20.0  # once the lowest rate has failed too


class Stream(NamedTuple):
    name: str
    message_id: int
    topic: str | None  # under mavros/, where it arrives. None if no plugin reads it
    rates_hz: tuple[float, ...]  # the best first
    optional: bool = False  # its silence is no fault, or has a name of its own


GIMBAL = Stream("GIMBAL_DEVICE_ATTITUDE_STATUS", 285, "gimbal_control/device/attitude_status", (20, 10, 5))
_LANDED = Stream("EXTENDED_SYS_STATE", 245, "extended_state", (5, 2))
_PX4 = (
    Stream("HIGHRES_IMU", 105, "imu/data_raw", (100, 50)),
    Stream("ATTITUDE_QUATERNION", 31, "imu/data", (50, 25, 10)),
    Stream("ALTITUDE", 141, "altitude", (10, 5)),
    _LANDED,
)
# Plane denies more than 40 Hz. Not HIGHRES_IMU, on which MAVROS would drop SCALED_PRESSURE, and the pitot tube with it.
_ARDUPILOT = (
    Stream("RAW_IMU", 27, "imu/data_raw", (100, 50, 40)),
    Stream("ATTITUDE", 30, "imu/data", (50, 25, 10)),
    Stream("SCALED_PRESSURE", 29, "imu/static_pressure", (10, 5)),
    _LANDED,
    Stream("GPS_RAW_INT", 24, "global_position/raw/fix", (5,), optional=True),
    Stream("GPS2_RAW", 124, "gpsstatus/gps2/raw", (5,), optional=True),
    Stream("EKF_STATUS_REPORT", EKF_STATUS_REPORT, None, (1,), optional=True),
)


@dataclass
class _Flow:
    """How one stream has fared."""

    stream: Stream
    step: int = 0  # into its rates
    tries: int = 0  # at that rate, since it last came in full
    count: int = 0
    measured_hz: float = 0.0
    due: bool = False
    failed: bool = False  # too little came, however it was asked for

    @property
    def rate_hz(self) -> float:
        return self.stream.rates_hz[self.step]

    @property
    def exhausted(self) -> bool:
        return self.tries >= _TRIES

    def fall_back(self) -> None:
        if self.exhausted and self.step + 1 < len(self.stream.rates_hz):
            self.step, self.tries = self.step + 1, 0


class Streams:
    """A stream is asked for only while too little of it arrives, so a higher rate that the user has set stays."""

    def __init__(self, route: Route, clock: Clock) -> None:
        self.all = (*(_ARDUPILOT if route == Route.GPS_INPUT else _PX4), GIMBAL)
        self._watch = Watch(clock)
        self.restart()

    def restart(self) -> None:
        """While MAVROS is not connected. The next autopilot may grant what the last one denied."""
        self._flows = {stream.message_id: _Flow(stream) for stream in self.all}
        self._asked: _Flow | None = None
        for message_id in self._flows:
            self._watch.lasted(message_id, False)

    def hear(self, message_id: int, count: int = 1) -> None:
        self._flows[message_id].count += count

    def request(self, gimbal: bool) -> tuple[int, float] | None:
        """The message id and rate to ask for now, if any. One at a time, as MAVROS waits for each answer."""
        if not gimbal:
            self._flows[GIMBAL.message_id] = _Flow(GIMBAL)
            self._watch.lasted(GIMBAL.message_id, False)
        for flow in self._flows.values():
            self._measure(flow)
        if self._asked and self._watch.age("asked") < _ANSWER_S:
            return None
        due = (flow for flow in self._flows.values() if flow.due)
        self._asked = asked = min(due, key=lambda flow: flow.tries, default=None)
        if asked is None:
            return None
        asked.due, asked.tries = False, asked.tries + 1
        self._watch.mark("asked")
        self._watch.mark(asked.stream)
        self._count_afresh(asked)
        return asked.stream.message_id, float(asked.rate_hz)

    def hear_answer(self, accepted: bool) -> None:
        """To the latest request."""
        flow, self._asked = self._asked, None
        if flow and not accepted:
            flow.fall_back()
            flow.due = not flow.exhausted and flow.measured_hz < _ENOUGH * flow.rate_hz

    def _measure(self, flow: _Flow) -> None:
        if (span_s := self._watch.lasted(flow.stream.message_id)) < _COUNTED_S:
            return
        flow.measured_hz, enough = flow.count / span_s, flow.count + 1 >= _ENOUGH * flow.rate_hz * span_s
        self._count_afresh(flow)
        if enough:
            flow.tries, flow.due, flow.failed = 0, False, False
            return
        # A full link slows every stream alike, so asking for less would spoil one that still comes fast enough.
        too_slow = flow.measured_hz < _ENOUGH * flow.stream.rates_hz[-1]
        if too_slow and flow.measured_hz:  # silence says nothing of the rate
            flow.fall_back()
        flow.failed = too_slow and flow.exhausted
        flow.due = not flow.exhausted or self._watch.age(flow.stream) >= _RETRY_S

    def _count_afresh(self, flow: _Flow) -> None:
        flow.count = 0
        self._watch.mark(flow.stream.message_id)

    def findings(self) -> list[Finding]:
        slow = [
            f"{flow.stream.name} comes at {flow.measured_hz:.0f} Hz of {flow.rate_hz:g}."
            for flow in self._flows.values()
            if flow.failed and not flow.stream.optional
        ]
        return [Cause.SLOW_STREAMS.found(" ".join(slow))] if slow else []
