"""The localizer node, less ROS and its clock: it keeps a Localizer fed and running, and names what is wrong."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.causes import Cause, Finding, Level
from geoloc_ros.errors import InputError, Refusal
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.navigation.calibration import Calibration
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.navigation.messages import Estimate, Frame, Position, Status
from geoloc_ros.onboard.coasting import Schedule
from geoloc_ros.onboard.imu_health import ImuHealth
from geoloc_ros.sensors.ground import Ground
from geoloc_ros.sensors.watch import Clock, Watch

_SHOWN_S = 1.0  # two reports' time, so that a fault of one frame is seen
_ROUTINE = (Refusal.NO_MATCH, Refusal.AMBIGUOUS)  # while other matches hold the fix
_OF_THE_CAMERA = (Refusal.UNREADABLE_FRAME, Refusal.WRONG_SIZE, Refusal.BAD_STAMP)  # the rest are usual on the ground
_log = logging.getLogger(__name__)


def _same_but_for_zoom(camera: Camera, other: Camera) -> bool:
    same_aspect = math.isclose(camera.fx / camera.fy, other.fx / other.fy, rel_tol=1e-4)
    return same_aspect and replace(camera, fx=other.fx, fy=other.fy) == other


class Navigator:
    def __init__(self, make_localizer: Callable[[Camera], Localizer], ground: Ground, clock: Clock) -> None:
        self._make_localizer, self._ground, self._watch = make_localizer, ground, Watch(clock)
        self._schedule, self._imu = Schedule(clock), ImuHealth(clock)
        self._frame_zoom = 1.0
        self.localizer: Localizer | None = None
        self._standing: tuple[LatLon | None, int] | None = None
        self._fault: Finding | None = None
        self.error: Exception | None = None  # the latest that the localiser raised
        self.hint: LatLon | None = None  # where to look first, if the next frame is taken in the air
        self.camera: Camera | None = None
        self.zoom = 1.0  # of the latest camera, over the one that tracking began with
        self.estimate: Estimate | None = None

    @property
    def placed(self) -> bool:
        return self.estimate is not None and self.estimate.position is not None

    def use_camera(self, camera: Camera | None) -> None:
        """A new focal length is a zoom. Any other change starts the tracking afresh. None is an uncalibrated one."""
        if camera and self.camera and _same_but_for_zoom(camera, self.camera):
            self.zoom = camera.fx / self.camera.fx
        elif camera != self.camera:
            self.camera, self.zoom, self.estimate = camera, 1.0, None
            self.localizer = self._make_localizer(camera) if camera else None

    def hear_receiver(self, place: LatLon, sigma_m: float) -> None:
        self._ground.hear_receiver(place, sigma_m, self.placed)

    def hear_imu(self, rows: Array) -> None:
        """(N, 7) as `IMU_COLUMNS`. Give a frame's samples before the frame."""
        if not len(rows):
            return
        self._imu.hear(rows)
        try:
            if self.localizer:
                self.localizer.hear_imu(rows)
        except Exception as error:
            self._start_afresh(error)

    def learned(self) -> Calibration | None:
        try:
            return self.localizer.learned() if self.localizer else None
        except Exception as error:  # no reason to give up the track
            self._note(error)
            return None

    def forget(self) -> None:
        if self.localizer:
            self.localizer.reset()
        self.estimate = None

    def step(self, frame: Frame) -> Estimate | None:
        """None if the frame says nothing about where the aircraft was at its stamp."""
        if self.localizer is None:
            return None
        hint, self.hint, self._frame_zoom = self.hint, None, frame.zoom
        try:
            if hint and not self._ground.landed:
                self.localizer.start_at(*hint)
            self._stand(self.localizer, self._ground.landed)
            estimate = self.localizer.step(frame)
            self._ground.hear_away(self.localizer.away)
        except Exception as error:
            estimate = Estimate(frame.t_s, Status.LOST, None, None)
            self._start_afresh(error)
        if estimate.reason:
            self._watch.mark(estimate.reason)
        if estimate.reason == Refusal.BAD_STAMP:
            return None
        self._schedule.hear_frame(frame.t_s)
        return self._keep(estimate, frame.landed)

    def overtaken(self, estimate: Estimate) -> bool:
        """Whether a frame's estimate came too late to pass on, as `coast` has already given as late an instant."""
        return self._schedule.overtook(estimate.t_s)

    def coast(self, readings_at: Callable[[float], Frame]) -> tuple[Frame, Estimate] | None:
        """An estimate from the IMU, with its readings, if an image is overdue. Call it at 10 Hz or more."""
        if self.localizer is None or (t_s := self._schedule.take(self._imu.latest_s, self._ground.landed)) is None:
            return None
        readings, inertial = replace(readings_at(t_s), zoom=self._frame_zoom), self.inertial
        try:
            estimate = self.localizer.coast(readings)
            if inertial:
                self._ground.hear_away(self.localizer.away)
        except Exception as error:
            estimate = Estimate(t_s, Status.LOST, None, None)
            self._start_afresh(error)
        if estimate.position is None and self.placed and not inertial:
            return None  # a position that never rested on the IMU is not withdrawn for want of it
        self._schedule.fill(t_s)
        return readings, self._keep(estimate, readings.landed)

    @property
    def inertial(self) -> bool:
        return self.localizer is not None and self.localizer.inertial

    def _keep(self, estimate: Estimate, landed: bool) -> Estimate:
        self._imu.hear_estimate(self.inertial, estimate.position is not None, landed)
        if estimate.position and estimate.position.velocity_ned is None:
            self._watch.mark(Cause.NO_VELOCITY)
        self._watch.mark("estimate")
        self.estimate = estimate
        return estimate

    def _stand(self, localizer: Localizer, landed: bool) -> None:
        """On the ground, start afresh if the start has changed, or if a whole flight went by with no frame."""
        start, before = self._ground.start, self._standing
        self._standing = (start, self._ground.takeoffs) if landed else None
        if landed and ((before and before != self._standing) or (start and not (before and self.placed))):
            localizer.reset()
            if start:
                localizer.start_at(*start)

    def _start_afresh(self, error: Exception) -> None:
        """In flight, that beats the seconds that a respawn takes."""
        self.forget()
        self._note(error)

    def _note(self, error: Exception) -> None:
        self.error = error
        if isinstance(error, InputError):
            self._fault = Cause.MAP_DAMAGED.found(str(error))
        else:
            if self._watch.age("fault") > _SHOWN_S:
                _log.error("The localiser raised an error", exc_info=error)
            self._fault = Cause.INTERNAL_ERROR.found(f"{error!r}.")
        self._watch.mark("fault")

    def findings(self) -> list[Finding]:
        found = [self._fault] if self._fault and self._watch.age("fault") <= _SHOWN_S else []
        if self.camera is None:
            found.append(Cause.NO_CAMERA_INFO.found())
        if self._ground.landed and not (self._ground.start or self.placed):
            found.append(Cause.NO_START.found())
        status = self.status
        for refusal in _OF_THE_CAMERA if self._ground.landed else Refusal:
            if self._watch.age(refusal) <= _SHOWN_S and not (status == Status.FIX and refusal in _ROUTINE):
                found.append(Finding.of(refusal, Level.ERROR if status == Status.LOST else Level.WARN))
        if self._watch.age(Cause.NO_VELOCITY) <= _SHOWN_S and status != Status.LOST:
            found.append(Cause.NO_VELOCITY.found())
        return found + self._imu.findings()

    @property
    def status(self) -> Status:
        return self.estimate.status if self.estimate and self._watch.age("estimate") <= _SHOWN_S else Status.LOST

    @property
    def position(self) -> Position | None:
        """The latest, unless it is stale."""
        return self.estimate.position if self.estimate and self.status != Status.LOST else None

    def figures(self) -> dict[str, str]:
        position = self.position
        return {"status": self.status.value, "sigma_m": f"{position.sigma_m if position else math.nan:.1f}"}
