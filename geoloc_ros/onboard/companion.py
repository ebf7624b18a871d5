"""The companion computer in one process: the logic of both nodes, on a clock that the stamps drive."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.bridge import Bridge
from geoloc_ros.autopilot.causes import Cause, Finding, Level
from geoloc_ros.autopilot.sender import PERIOD_S, Solution
from geoloc_ros.autopilot.settings import BridgeSettings, Sending
from geoloc_ros.errors import Refusal
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.navigation.messages import Estimate, Frame, Status
from geoloc_ros.navigation.settings import Settings
from geoloc_ros.onboard.navigator import Navigator
from geoloc_ros.sensors.ground import Ground
from geoloc_ros.sensors.samples import Playback
from geoloc_ros.sensors.telemetry import CLOCK_RESET_S

_BAROMETER = "recorded"
_RECEIVER = 1  # the autopilot's GPS instance that is not ours
_IDLE_S = 10.0  # after this long with no position the bridge only repeats "no fix", so its ticks are skipped
_IDLE_TICKS = round(_IDLE_S / PERIOD_S)
_ROUNDING_S = 1e-4


@dataclass(frozen=True)
class Setup:
    """What an operator chooses before a flight."""

    settings: Settings = Settings()  # noqa: RUF009
    sending: Sending = Sending()  # noqa: RUF009
    start: LatLon | None = None  # in the air it only says where to look first
    live: bool = True  # the next frame is waiting, so a search is spread over those that follow
    cold: bool = False  # forget everything between frames


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one frame."""

    estimate: Estimate
    ms: float  # spent in the localiser
    withheld: Finding | None  # why the autopilot does not get this position as a valid fix; None if it does
    inertial: bool = False  # the IMU carried it


class Companion:
    """Recorded frames carry their readings already, as `Pairing` attaches them in flight.

    Their heights count from take-off, as if the barometer had been zeroed there. It is zeroed again whenever the
    aircraft reports that it has landed. `link` gets each MAVLink frame, with the time at which it is sent.
    """

    def __init__(
        self, area: Map, camera: Camera, setup: Setup = Setup(), link: Callable[[float, bytes], None] | None = None
    ) -> None:
        self._setup, self._link = setup, link
        self._now_s = self._tick_s = -math.inf
        self._ground = Ground(None, setup.start, self._clock)
        self._ground.assume_zero(_BAROMETER, 0.0)
        live = setup.live and not setup.cold
        self.navigator = Navigator(lambda lens: Localizer(area, lens, setup.settings, live), self._ground, self._clock)
        self.navigator.use_camera(camera)
        self.navigator.hint = setup.start
        self._bridge = Bridge(BridgeSettings(**setup.sending.model_dump()), self._clock, first=True)
        self._imu = Playback(())
        self._waiting: deque[Outcome] = deque()
        self._stopped = Cause.NO_POSITION.found()  # why the bridge last had nothing to send

    def _clock(self) -> float:
        return self._now_s

    def fly(self, frames: Iterable[Frame], gps: Iterable[Array] = (), imu: Iterable[Array] = ()) -> Iterator[Outcome]:
        """One outcome for each frame, in order. Each comes once the bridge has sent the instant that it describes.

        `gps` is the receiver's samples, as `GPS_COLUMNS`. `imu` is blocks of (N, 7) as `IMU_COLUMNS`, in order of time.
        An error that the node would ride out is raised here.
        """
        samples, self._imu = deque(gps), Playback(imu)
        for frame in frames:
            while samples and samples[0][0] <= frame.t_s:
                t_s, lat, lon, sigma_m = samples.popleft()[:4].tolist()
                yield from self._run_until(t_s)
                if self._bridge.hear_gps(_RECEIVER, lat, lon, sigma_m):
                    self.navigator.hear_receiver((lat, lon), sigma_m)
            yield from self._run_until(frame.t_s)
            self._waiting.append(self._step(frame))
        yield from self._run_until(self._now_s + self._bridge.settings.delay_s + PERIOD_S)
        yield from self._waiting

    def _run_until(self, t_s: float) -> Iterator[Outcome]:
        """The bridge's timer. A stamp that is a little late does not turn the clock back, but a reset does."""
        if not math.isfinite(t_s):
            return
        if t_s < self._now_s - CLOCK_RESET_S:
            yield from self._run_until(self._now_s + _IDLE_S)
            self._now_s = self._tick_s = -math.inf
        if t_s <= self._now_s:
            return
        ticks_left = _IDLE_TICKS if math.isfinite(self._tick_s) else 0
        while ticks_left and self._tick_s <= t_s + _ROUNDING_S:
            yield from self._tick(min(self._tick_s, t_s))
            ticks_left = _IDLE_TICKS if self._coast() else ticks_left - 1
            self._tick_s += PERIOD_S
        if not ticks_left:
            self._tick_s = t_s + PERIOD_S
        self._now_s = t_s

    def _tick(self, t_s: float) -> Iterator[Outcome]:
        """A position that is withdrawn before the tick that describes its instant never reaches the autopilot."""
        self._now_s = t_s
        if (mavlink := self._bridge.tick()) and self._link:
            self._link(t_s, mavlink)
        described_s = t_s - self._bridge.settings.delay_s + PERIOD_S / 2
        while self._waiting and (self._waiting[0].withheld or self._waiting[0].estimate.t_s <= described_s):
            outcome = self._waiting.popleft()
            yield outcome if outcome.withheld or self._bridge.output else replace(outcome, withheld=self._stopped)

    def _coast(self) -> bool:
        """The localizer's timer. True if it gave a position."""
        self.navigator.hear_imu(self._imu.until(self._now_s))
        coasted = None if self._setup.cold else self.navigator.coast(self._readings)
        self._raise_any_error()
        if coasted:
            self._stopped = self._offer(coasted[1]) or self._stopped
        return coasted is not None and self.navigator.placed

    def _readings(self, t_s: float) -> Frame:
        """A recording's readings come with its frames, so between them only the landed state is known."""
        return Frame(t_s, None, None, landed=self._ground.says_landed)

    def _raise_any_error(self) -> None:
        error, self.navigator.error = self.navigator.error, None
        if error:
            raise error

    def _step(self, frame: Frame) -> Outcome:
        self._ground.hear_landed(frame.landed)
        self._bridge.hear_landed(frame.landed)
        if frame.height_m is not None and math.isfinite(frame.height_m):
            frame = replace(frame, height_m=self._ground.height_m(_BAROMETER, frame.height_m))
        if self._setup.cold:
            self.navigator.forget()
        began = time.perf_counter()
        if math.isfinite(frame.t_s):
            self.navigator.hear_imu(self._imu.until(frame.t_s))
        estimate = self.navigator.step(frame)
        ms = (time.perf_counter() - began) * 1000
        self._raise_any_error()
        if estimate is None:
            estimate = Estimate(frame.t_s, Status.LOST, None, Refusal.BAD_STAMP)
            return Outcome(estimate, ms, Finding.of(Refusal.BAD_STAMP, Level.ERROR))
        withheld = self._offer(estimate)
        self._stopped = withheld or self._stopped
        return Outcome(estimate, ms, withheld, self.navigator.inertial)

    def _offer(self, estimate: Estimate) -> Finding | None:
        """What the localizer's topics tell the bridge in flight."""
        position = estimate.position
        self._bridge.hear_localizer(estimate.t_s, lost=position is None)
        if position is None:
            return Finding.of(estimate.reason or Refusal.NO_MATCH, Level.ERROR)
        self._bridge.hear_own_tilt(position.own_tilt)
        self._bridge.hear_height(position.above_ground_m)
        solution = Solution.of(estimate.t_s, position, self._ground.zero_m(_BAROMETER) or 0.0)
        cause = self._bridge.hear_solution(solution) if solution else Cause.NO_VELOCITY
        return cause.found() if cause else None
