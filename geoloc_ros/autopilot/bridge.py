"""The autopilot bridge, less ROS: estimates in, frames out, and a named cause when the autopilot does not use them."""

import math
import struct
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from geoloc_ros.autopilot import parameters
from geoloc_ros.autopilot.causes import Cause, Finding
from geoloc_ros.autopilot.encoder import Encoder, degrees_e7
from geoloc_ros.autopilot.sender import MAX_SIGMA_M, Sender, Solution
from geoloc_ros.autopilot.settings import BridgeSettings, Route
from geoloc_ros.geometry.geodesy import offset_m
from geoloc_ros.sensors.watch import Clock, Watch

# HIL_GPS cannot state a velocity's error. PX4 assumes this one, from our parameter files.
_MAX_SIGMA_VELOCITY_M_S = 2.0
_NEAR_CEILING = 0.9
_RECENT_S = 1.0
_HEARD_S = 3.0  # MAVROS's slowest topics come every 2 s
_FUSED_WITHIN_S = 30.0  # both estimators watch a GPS for 10 s first, and ArduPilot's then aligns
_LISTED_WITHIN_S = 60.0  # MAVROS waits 10 s before it asks for the parameters
_STALE_ECHO_S = 5.0  # ArduPilot repeats a GPS's last fix for 4 s, and it may be from before we were restarted
_RECEIVER_DELAY_S = 0.11  # PX4's default for it. MAVROS's stamp on a raw fix is of no use
_SPOOFED_SIGMAS, _SPOOFED_M, _SPOOFED_S = 5.0, 10.0, 5.0  # as far apart as a false fix, for longer than a glitch
_TIMESYNC_ROUND_TRIP_MS = 10.0  # MAVROS discards slower samples
_EKF_ABSOLUTE, _EKF_CONSTANT_POSITION, _EKF_GLITCH = 1 << 4, 1 << 7, 1 << 15


class Reading(NamedTuple):
    """A real receiver's fix."""

    t_s: float
    lat: float
    lon: float
    sigma_m: float
    error_ne: tuple[float, float] | None  # our position less the receiver's, in metres


class Bridge:
    def __init__(self, settings: BridgeSettings, clock: Clock, first: bool = False) -> None:
        """`first` says that no bridge ran before this one, whose last fix the autopilot could still be repeating."""
        self.settings = settings
        self._stale_echo_s = 0.0 if first else _STALE_ECHO_S
        self._watch = Watch(clock)
        self._sender = Sender(settings.delay_s)
        self._encoder = Encoder(settings.route, settings.system_id, settings.delay_s)
        self._rules = parameters.rules(settings.route, settings.system_id, settings.delay_s)
        self._places_sent: deque[tuple[int, int]] = deque(maxlen=300)  # half a minute's
        self._complaints: list[str] | None = None
        self._landed = False
        self._values: Mapping[str, float] = {}
        self._above_ground_m, self._own_tilt = math.nan, False
        self._running_s = self._valid_s = 0.0
        self.output: Solution | None = None  # the last tick's

    def hear_localizer(self, t_s: float, lost: bool) -> None:
        self._watch.mark("localizer")
        self._sender.hear_estimate(t_s)
        if lost:
            self._sender.lose()

    def hear_solution(self, solution: Solution) -> Cause | None:
        """Why it will not be sent, if it will not. Until a height is heard, the aircraft may be above the ceiling."""
        if math.isnan(self._of_ceiling) or not solution.sound:
            return Cause.NO_POSITION
        if self._of_ceiling > 1:
            cause = Cause.TOO_HIGH
            self._sender.lose()
        elif self.settings.route == Route.HIL_GPS and solution.sigma_velocity > _MAX_SIGMA_VELOCITY_M_S:
            cause = Cause.VELOCITY_UNCERTAIN
        elif not self._sender.update(solution, self._watch.now()):
            cause = Cause.CLOCKS_DISAGREE
        else:
            return None
        self._watch.mark(cause)
        return cause

    def hear_height(self, above_ground_m: float) -> None:
        self._above_ground_m = above_ground_m

    def hear_own_tilt(self, own: bool) -> None:
        """Whether the localizer's tilt owes nothing to the autopilot. Unless it keeps saying so, it is borrowed."""
        self._own_tilt = own
        self._watch.mark("tilt")

    @property
    def _of_ceiling(self) -> float:
        """No height is too great where no loop is closed: in shadow mode, or with a tilt of our own."""
        if self.settings.shadow or (self._own_tilt and self._watch.age("tilt") <= _RECENT_S):
            return 0.0
        return self._above_ground_m / self.settings.ceiling_m

    def tick(self) -> bytes | None:
        """The frame to send now. Call it every `sender.PERIOD_S`."""
        output = self._sender.tick(self._watch.now(), self._landed and self._watch.age("landed") < _RECENT_S)
        self.output = output if isinstance(output, Solution) else None
        self._running_s = self._watch.lasted("running")
        self._valid_s = self._watch.lasted("valid", self.output is not None)
        if self.settings.shadow:
            return None
        if self.output:
            self._places_sent.append(degrees_e7(self.output.lat, self.output.lon))
        return self._encoder.encode(output)

    def hear_gps(self, instance: int, lat: float, lon: float, sigma_m: float) -> Reading | None:
        """A 3D fix that the autopilot reports for its first or second GPS. None unless a real receiver made it."""
        if not (abs(lat) <= 90 and abs(lon) <= 180 and sigma_m >= 0):
            return None
        if degrees_e7(lat, lon) in self._places_sent:
            self._watch.mark("echo")
            return None
        if self._running_s < self._stale_echo_s or (instance > 0 and self._watch.age(("receiver", 0)) < _HEARD_S):
            return None
        self._watch.mark(("receiver", instance))
        t_s = self._watch.now() - _RECEIVER_DELAY_S
        ours, error_ne, apart = self._sender.solution_at(t_s), None, False
        if ours:
            error_ne = offset_m(lat, lon, ours.lat, ours.lon)
            apart = math.hypot(*error_ne) > max(_SPOOFED_M, _SPOOFED_SIGMAS * math.hypot(ours.sigma_m, sigma_m))
        if self._watch.lasted("apart", apart) >= _SPOOFED_S:
            self._watch.mark(Cause.SPOOFING)
        return Reading(t_s, lat, lon, sigma_m, error_ne)

    def hear_landed(self, landed: bool) -> None:
        self._landed = landed
        self._watch.mark("landed")

    def hear_state(self, connected: bool) -> None:
        if connected:
            self._watch.mark("connected")

    def hear_estimator(self, absolute: bool, constant_position: bool, glitch: bool) -> None:
        # At rest PX4 also holds its position constant, however good its GPS is.
        if absolute and not glitch and (self._landed or not constant_position):
            self._watch.mark("fused")

    def hear_ekf_report(self, payload64: Sequence[int]) -> None:
        """ArduPilot's EKF_STATUS_REPORT, which no MAVROS plugin reads. Its flags follow five floats."""
        flags = struct.unpack_from("<H", struct.pack("<3Q", *[*payload64, 0, 0, 0][:3]), 20)[0]
        self.hear_estimator(*(bool(flags & bit) for bit in (_EKF_ABSOLUTE, _EKF_CONSTANT_POSITION, _EKF_GLITCH)))

    def hear_timesync(self, round_trip_ms: float) -> None:
        if round_trip_ms < _TIMESYNC_ROUND_TRIP_MS:
            self._watch.mark("timesync")

    def parameters_to_read(self, listed: Sequence[str]) -> list[str]:
        checked = self._rules + parameters.height_rules(self.settings.route, 0.0)
        return sorted(parameters.names(checked).intersection(listed))

    def hear_parameters(self, listed: Sequence[str], values: Mapping[str, float]) -> None:
        firmware = parameters.wrong_firmware(self.settings.route, set(listed))
        self._values = values
        self._complaints = [firmware] if firmware else parameters.complaints(self._rules, values) if listed else None

    @property
    def connected(self) -> bool:
        return self._watch.age("connected") < _HEARD_S

    def findings(self) -> list[Finding]:
        age, connected, sending = self._watch.age, self.connected, not self.settings.shadow
        connected_s = self._watch.lasted("linked", connected)
        used_s = min(self._valid_s, connected_s) if sending else 0.0
        echoes = self.settings.route != Route.GLOBAL_POSITION_SENSOR
        as_hil_gps = sending and self.settings.route == Route.HIL_GPS
        causes = {
            Cause.NO_MAVROS: not connected and self._running_s > _HEARD_S,
            Cause.CLOCKS_DISAGREE: age(Cause.CLOCKS_DISAGREE) < _RECENT_S and not self.output,
            Cause.VELOCITY_UNCERTAIN: age(Cause.VELOCITY_UNCERTAIN) < _RECENT_S and not self.output,
            Cause.TOO_HIGH: age(Cause.TOO_HIGH) < _RECENT_S and not self.output,
            Cause.LOCALIZER_SILENT: age("localizer") > _RECENT_S,
            Cause.NO_POSITION: not self.output,
            Cause.NEAR_CEILING: self.output is not None and self._of_ceiling > _NEAR_CEILING,
            Cause.ERROR_TOO_LARGE: as_hil_gps and self.output is not None and self.output.sigma_m > MAX_SIGMA_M,
            Cause.NOT_ECHOED: echoes and min(used_s, age("echo")) > _HEARD_S,
            Cause.NOT_FUSED: used_s > _FUSED_WITHIN_S and age("fused") > 2 * _HEARD_S,
            Cause.PARAMETERS_UNREAD: sending and self._complaints is None and connected_s > _LISTED_WITHIN_S,
            Cause.SPOOFING: age(Cause.SPOOFING) < _HEARD_S,
            Cause.NO_RECEIVER: not sending and min(age(("receiver", 0)), age(("receiver", 1))) > _HEARD_S,
            Cause.NO_TIMESYNC: min(connected_s, age("timesync")) > _HEARD_S,
        }
        return self._of_parameters() + [cause.found() for cause, holds in causes.items() if holds]

    def _of_parameters(self) -> list[Finding]:
        if self._complaints:
            return [Cause.WRONG_PARAMETERS.found(" ".join(self._complaints))]
        if self.output and math.isfinite(self._above_ground_m):
            checked = parameters.height_rules(self.settings.route, self._above_ground_m)
            if tight := parameters.complaints(checked, self._values):
                return [Cause.TIGHT_PARAMETERS.found(" ".join(tight))]
        return []
