"""What can only be learned on the ground, the barometer's zero and the start position, kept across a restart."""

import math
import statistics
import time
from collections import defaultdict, deque
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.geodesy import LatLon, offset_m
from geoloc_ros.sensors.watch import SILENT_S, Clock, Watch

_ZERO_OVER_S = 10.0  # the median of this long outvotes the propellers' wash and a late report of take-off
WASH_M = 3.0  # by which the propellers' wash moves a barometer, at most
_AIRBORNE_M = 5.0  # well clear of that
_OVERRULED_S = 30.0  # for which the last word of the other sensors holds, if the barometer has not come back down
_SPIKE_S = 0.5
_KEPT_S = 600.0  # outlasts a reboot, but not the weather or a drive to another field
_SAVE_EVERY_S = 2.0
_GOOD_GPS_M = 5.0  # a receiver's own error grows past this as jamming sets in
_MOVED_M = 3.0  # a receiver at rest wanders by less, and a start that wandered would fail the autopilot's drift check


class _Memory(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    version: Literal[1] = 1
    saved_s: float = 0.0
    zeros_m: dict[str, float] = {}
    given: LatLon | None = None  # the parameter, so that a new value is told from one that has been flown away from
    start: LatLon | None = None
    from_receiver: bool = False


class Ground:
    """With no `file`, nothing outlives the process."""

    def __init__(self, file: Path | None, given: LatLon | None, clock: Clock, wall: Clock = time.time) -> None:
        self._file, self._wall, self._watch = file, wall, Watch(clock)
        self._memory = self._recall()
        if given != self._memory.given:
            self._memory.given, self._memory.start, self._memory.from_receiver = given, given, False
        self._flag = self._on_ground = False
        self._carried = False  # it has stood, and the autopilot has not flown it since
        self._samples: dict[str, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=1000))
        self._height_m = 0.0  # the latest
        self.takeoffs = 0
        self.save_error: OSError | None = None

    @property
    def state_known(self) -> bool:
        return self._watch.age("state") <= SILENT_S

    @property
    def says_landed(self) -> bool:
        """The autopilot's flag, right or wrong."""
        return self._flag and self.state_known

    @property
    def landed(self) -> bool:
        return self._on_ground and self.state_known

    @property
    def start(self) -> LatLon | None:
        """Where the aircraft stands. None in the air, and after a flight until it is given again."""
        return self._memory.start if self.landed else None

    def hear_landed(self, landed: bool) -> None:
        self._watch.mark("state")
        self._flag = landed
        self._settle()

    def hear_away(self, away: bool) -> None:
        """Whether other sensors put the aircraft in the air, or far from where it stood. That overrules the flag."""
        if not self.state_known:  # then they were told that it flies
            return
        if away:
            self._carried |= self._on_ground
            self._watch.mark("away")
        else:
            self._watch.forget("away")
        self._settle()

    def _settle(self) -> None:
        self._carried &= self._flag
        if self._flag and self._watch.age("away") > (_OVERRULED_S if abs(self._height_m) > _AIRBORNE_M else SILENT_S):
            self._on_ground = True
        else:
            self._take_off()

    def _take_off(self) -> None:
        if self._on_ground or self._memory.start:
            self._latch()
            self._samples.clear()
            self._on_ground, self._memory.start = False, None
            self.takeoffs += 1
            self._save()

    def set_start(self, place: LatLon | None) -> None:
        if not self.landed:
            raise InputError("The start can only be set while the autopilot reports that it is on the ground.")
        self._memory.start, self._memory.from_receiver = place, False
        self._save()

    def hear_receiver(self, place: LatLon, sigma_m: float, placed: bool) -> None:
        """A good fix on the ground is the start, unless one was given or the localizer has `placed` the aircraft."""
        if not self.landed or sigma_m > _GOOD_GPS_M:
            return
        start = self._memory.start
        moved = start is not None and self._memory.from_receiver and math.hypot(*offset_m(*start, *place)) > _MOVED_M
        if moved or (start is None and (not placed or (self._carried and self._memory.from_receiver))):
            self._memory.start, self._memory.from_receiver = place, True

    def height_m(self, barometer: str, altitude_m: float) -> float | None:
        """A barometer's altitude as a height above take-off. None if it was never seen on the ground."""
        if self.landed:
            samples, now_s = self._samples[barometer], self._watch.now()
            samples.append((now_s, altitude_m))
            while not 0 <= now_s - samples[0][0] <= _ZERO_OVER_S:
                samples.popleft()
            self._memory.zeros_m.setdefault(barometer, altitude_m)
            if not _climbing(samples):
                return 0.0
            self.hear_away(True)
        zero_m = self.zero_m(barometer)
        if zero_m is None:
            return None
        if altitude_m - zero_m > _AIRBORNE_M and self._on_ground:  # the landed state fell silent before take-off
            self._take_off()
        self._height_m = altitude_m - zero_m
        return self._height_m

    def assume_zero(self, barometer: str, altitude_m: float) -> None:
        """For a recording that begins in the air, after a take-off that it does not hold."""
        self._memory.zeros_m[barometer] = altitude_m

    def zero_m(self, barometer: str) -> float | None:
        return self._memory.zeros_m.get(barometer)

    def keep(self) -> None:
        """Call it at least once a second."""
        if self._watch.age("saved") >= _SAVE_EVERY_S:
            self._latch()
            self._save()

    def _latch(self) -> None:
        for barometer, samples in self._samples.items():
            self._memory.zeros_m[barometer] = statistics.median(altitude_m for _, altitude_m in samples)

    def _recall(self) -> _Memory:
        if self._file is None:
            return _Memory()
        try:
            memory = _Memory.model_validate_json(self._file.read_bytes())
        except (OSError, ValidationError):
            return _Memory()
        return memory if abs(self._wall() - memory.saved_s) <= _KEPT_S else _Memory()

    def _save(self) -> None:
        self._watch.mark("saved")
        if self._file is None:
            return
        self._memory.saved_s = self._wall()
        draft = self._file.with_name(f"{self._file.name}.new")
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(self._memory.model_dump_json())
            draft.replace(self._file)
            self.save_error = None
        except OSError as error:
            self.save_error = error


def _climbing(samples: deque[tuple[float, float]]) -> bool:
    """Whether a barometer has been well above its usual reading for the last while, as no spike is."""
    now_s, altitude_m = samples[-1]
    if altitude_m - samples[0][1] <= _AIRBORNE_M:
        return False
    least_m = min(each_m for t_s, each_m in samples if now_s - t_s <= _SPIKE_S)
    return least_m - statistics.median(each_m for _, each_m in samples) > _AIRBORNE_M
