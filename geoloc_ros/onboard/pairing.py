"""Pairs the newest image with the attitude and height at its stamp. No ROS here."""

import math
from collections import deque
from typing import Generic, TypeVar

from geoloc_ros.autopilot.causes import Cause
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors import telemetry
from geoloc_ros.sensors.ground import Ground
from geoloc_ros.sensors.watch import SILENT_S, Clock, Watch

Message = TypeVar("Message")

_WAIT_S = 0.3  # for attitude that comes at 5 Hz, as a gimbal's does
_FRESH_S = 0.08  # between images, an older height would give the localiser one reading many times over
# No camera driver holds a frame longer. A stamp that is older is on another clock, and would misplace the aircraft.
_MAX_LATENCY_S = 0.5
_COUNTED = 30  # camera_info messages, over which the images are counted
_ARRIVED_SHARE = 0.7  # with Fast DDS's defaults, under half of 720p images arrive


class Pairing(Generic[Message]):
    def __init__(self, ground: Ground, gimbal: bool, clock: Clock) -> None:
        self._ground, self._gimbal, self._watch = ground, gimbal, Watch(clock)
        self._telemetry = telemetry.Telemetry(keep_s=2)
        self._under_gimbal = telemetry.Telemetry(keep_s=2)
        self._waiting: deque[tuple[float, Message]] = deque(maxlen=20)
        self._attitude_s = -math.inf
        self._airframe: tuple[float, telemetry.Quaternion] | None = None
        self._images = self._infos = 0
        self._losing = False
        self.zero_m: float | None = None  # the take-off's pressure altitude

    def hear_image(self, t_s: float, message: Message) -> None:
        self._watch.mark("image")
        self._images += 1
        while self._waiting and not 0 <= t_s - self._waiting[0][0] <= _WAIT_S:
            self._waiting.popleft()
        self._waiting.append((t_s, message))

    def hear_camera_info(self) -> None:
        self._infos += 1
        if self._infos == _COUNTED:
            self._losing = 0 < self._images < _ARRIVED_SHARE * _COUNTED
            self._images = self._infos = 0

    def hear_imu(self, t_s: float, enu_from_flu: telemetry.Quaternion) -> None:
        if not telemetry.is_unit(enu_from_flu):
            return
        self._watch.mark("imu")
        self._airframe = t_s, telemetry.from_enu_flu(*enu_from_flu)
        if self._gimbal:
            self._under_gimbal.add_attitude(*self._airframe)
        else:
            self._add_attitude(*self._airframe)

    def hear_gimbal(self, attitude: telemetry.Quaternion, flags: int) -> None:
        """It takes the newest IMU message's stamp, as a gimbal's own counts from its own boot."""
        if self._airframe is None or not telemetry.is_unit(attitude):
            return
        self._watch.mark("gimbal")
        t_s, airframe = self._airframe
        if camera := telemetry.from_gimbal_status(attitude, flags, telemetry.to_angles(airframe)[0]):
            self._add_attitude(t_s, camera)

    def _add_attitude(self, t_s: float, attitude: telemetry.Quaternion) -> None:
        self._telemetry.add_attitude(t_s, attitude)
        self._attitude_s = t_s

    def hear_altitude(self, t_s: float, monotonic_m: float) -> None:
        self._hear_barometer("altitude", t_s, monotonic_m)

    def hear_pressure(self, t_s: float, pressure: float) -> None:
        """For ArduPilot, which has no mavros/altitude."""
        self._hear_barometer("pressure", t_s, telemetry.pressure_altitude_m(telemetry.pascals(pressure)))

    def _hear_barometer(self, name: str, t_s: float, altitude_m: float) -> None:
        if not math.isfinite(altitude_m):
            return
        self._watch.mark("barometer")
        height_m = self._ground.height_m(name, altitude_m)  # both are zeroed, so that either can stand in
        if height_m is not None and (name == "altitude" or self._watch.age("altitude") > SILENT_S):
            self._watch.mark(name)
            self._telemetry.add_height(t_s, height_m)
            self.zero_m = self._ground.zero_m(name)

    def take(self) -> tuple[Message, Frame] | None:
        """The newest image that attitude has caught up with. Older ones are dropped, so no queue can build."""
        ready = None
        while self._waiting and self._waiting[0][0] <= self._attitude_s + telemetry.SAME_INSTANT_S:
            ready = self._waiting.popleft()
        if ready is None:
            return None
        t_s, message = ready
        frame = self._frame(t_s, self._telemetry.height(t_s))
        # Without attitude, optical flow would take each tilt for motion.
        if frame.yaw_deg is None or self._attitude_s - t_s > _MAX_LATENCY_S:
            return None
        self._watch.mark("paired")
        return message, frame

    def readings(self, t_s: float) -> Frame:
        """What is known of an instant that has no image."""
        return self._frame(t_s, self._telemetry.height(t_s, _FRESH_S))

    def _frame(self, t_s: float, height_m: float | None) -> Frame:
        yaw_deg, pitch_deg, roll_deg = self._telemetry.attitude(t_s)
        airframe_deg = telemetry.angles_at(self._under_gimbal.attitudes, t_s)
        return Frame(
            t_s, None, height_m, yaw_deg, pitch_deg, roll_deg, self._ground.says_landed, airframe_deg=airframe_deg
        )

    def causes(self) -> list[Cause]:
        silent = {name: self._watch.age(name) > SILENT_S for name in ("image", "imu", "gimbal", "barometer", "paired")}
        no_gimbal = self._gimbal and silent["gimbal"]
        unpaired = silent["paired"] and not (silent["image"] or silent["imu"] or no_gimbal)
        causes = {
            Cause.NO_IMAGES: silent["image"],
            Cause.NO_ATTITUDE: silent["imu"],
            Cause.NO_GIMBAL: no_gimbal,
            # Not at the first look, which may fall between one stream's return and the next pair.
            Cause.CLOCKS_DISAGREE: self._watch.lasted("unpaired", unpaired) > 0,
            Cause.NO_BAROMETER: silent["barometer"],
            Cause.NO_ZERO: not silent["barometer"] and self.zero_m is None,
            Cause.NO_LANDED_STATE: not self._ground.state_known,
            Cause.IMAGES_LOST: self._losing and not silent["image"],
        }
        return [cause for cause, holds in causes.items() if holds]
