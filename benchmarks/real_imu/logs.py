"""The real logs, and each as a motion that the simulator's camera can follow."""

import hashlib
import io
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from benchmarks import places
from benchmarks.real_imu import smoother
from benchmarks.real_imu.smoother import Smoothed
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.jobs import write_whole
from geoloc_ros.sim.motion import Motion

_SPARE_S = 2.0  # smoothed past the part that is flown


@dataclass(frozen=True)
class Log:
    """The times are on the log's clock, and were read from its plots."""

    name: str
    first_s: float  # of the part that is flown
    resting_s: float  # until when it lies still
    takeoff_s: float
    last_s: float
    pitot: bool = False

    def table(self, name: str) -> np.ndarray:
        """One of the log's files, with time counted from `first_s`."""
        rows = np.loadtxt(places.data() / "logs" / self.name / f"{name}.csv", delimiter=",", skiprows=1)
        rows[:, 0] -= self.first_s
        return rows[(rows[:, 0] >= 0) & (rows[:, 0] <= self.last_s - self.first_s + _SPARE_S)]

    @cached_property
    def smoothed(self) -> Smoothed:
        """Kept under runs/, and made again when the code changes."""
        code = hashlib.sha256(Path(__file__).read_bytes() + Path(smoother.__file__).read_bytes() + repr(self).encode())
        path = places.RUNS / "real-imu" / f"{self.name}-{code.hexdigest()[:10]}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(file := io.BytesIO(), **asdict(self._smooth()))
            write_whole(path, file.getvalue())
        with np.load(path) as stored:
            return Smoothed(**stored)

    def _smooth(self) -> Smoothed:
        gps, air = self.table("gps"), self.table("air")
        t_s, lat, lon, altitude_m = gps.T[:4]
        north, east = LocalFrame(lat[0], lon[0]).to_local(lat, lon)
        measured = np.column_stack([t_s, gps[:, 4:], north, east, -altitude_m, -np.interp(t_s, *air.T[:2])])
        attitude = Rotation.from_euler("ZYX", self.table("attitude")[0, 1:], degrees=True)
        return smoother.smooth(self.table("imu"), measured, attitude, self.resting_s - self.first_s)


LOGS = {
    log.name: log
    for log in (
        Log("wing", 180, 197, 261, 578, pitot=True),  # it is carried about, and thrown. The flight ends at the flare
        Log("quad-a", 0, 2, 3.3, 415),  # it then stays within a few metres of the ground
        Log("quad-b", 0, 3, 5.3, 398),
    )
}


class Logged(Motion):
    """A log's smoothed path, with its middle over the plane's origin and its lowest point `lift_m` over the ground.

    With no lift it begins on the pad.
    """

    def __init__(self, log: Log, lift_m: float = 0.0) -> None:
        smoothed = log.smoothed
        self.takeoff, self.duration_s = not lift_m, log.last_s - log.first_s
        self.takeoff_s = log.takeoff_s - log.first_s if self.takeoff else 0.0
        low, high = smoothed.position_ned.min(0), smoothed.position_ned.max(0)
        self._follow(smoothed.t_s, smoothed.position_ned - (*(low + high)[:2] / 2, high[2] + lift_m))
        self._attitude, self._airspeed_m_s = Slerp(smoothed.t_s, Rotation.from_quat(smoothed.quaternions)), None

    def attitude(self, t_s: float | np.ndarray) -> Rotation:
        """Between rotations and not angles, as the wing rolls right over."""
        return self._attitude(np.clip(t_s, self._t_s[0], self._t_s[-1]))

    def angles(self, t_s: float | np.ndarray) -> np.ndarray:
        return self.attitude(t_s).as_euler("ZYX")

    def airborne(self, t_s: float | np.ndarray) -> np.ndarray:
        return np.asarray(t_s) >= self.takeoff_s
