"""Shadow mode's record of a flight, as a flight folder whose truth is the receiver's. No ROS here."""

import math
import queue
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.samples import GPS_COLUMNS, IMU_COLUMNS, UNSTATED_SIGMA_M
from geoloc_ros.sensors.telemetry import CLOCK_RESET_S, Telemetry

_EVERY_S = 0.19  # 5 Hz, which odometry still follows, is about 1.5 MB/s at 720p
_TRUTH_WAIT_S = 1.2  # a frame's truth needs the receiver's next fix, which may be a second away
_BEFORE_TAKE_OFF_S = 10.0  # of samples at rest, which show the IMU's biases
_MOST_SAMPLES = 50_000  # that wait for the disk: two minutes at 400 Hz
_IDLE_S = 0.5  # with no frame for this long, samples are written alone
_RETRY_S = 5.0  # after a failure, as each try begins a new folder
_COLUMNS = {"imu.csv": IMU_COLUMNS, "gps.csv": GPS_COLUMNS}
RESERVE_BYTES = 200_000_000  # left for the state file and the logs


class _Part:
    """What goes into one folder: a stretch with one camera and one clock. Both threads use its samples."""

    def __init__(self) -> None:
        self.camera: Camera | None = None
        self.latest_s = dict.fromkeys((*_COLUMNS, "frames"), -math.inf)
        self._samples = {file: deque[Sequence[float]](maxlen=_MOST_SAMPLES) for file in _COLUMNS}
        self._lock = threading.Lock()

    def add(self, file: str, sample: Sequence[float], keep_s: float) -> None:
        """MAVROS's stamps step back as its clock is synchronised. Samples are dropped until they have caught up."""
        if sample[0] > self.latest_s[file]:
            self.latest_s[file] = sample[0]
            with self._lock:
                self._samples[file].append(sample)
                while self._samples[file][0][0] < sample[0] - keep_s:
                    self._samples[file].popleft()

    def write(self, folder: Path) -> None:
        for file, waiting in self._samples.items():
            with self._lock:
                rows = list(waiting)
                waiting.clear()
            append_samples(folder / file, _COLUMNS[file], np.array(rows))


_Item = tuple[_Part, Frame, LatLon | None]


class Recorder:
    """A thread writes, so a slow disk costs recorded frames and never a fix."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._receiver = Telemetry(keep_s=10)
        self._part, self._flying = _Part(), False
        self._held: deque[Frame] = deque()
        self._queue: queue.Queue[_Item | None] = queue.Queue(maxsize=20)
        self._next: _Item | None = None  # taken from the queue, and not yet written
        self._closed, self._failed_s = False, -math.inf
        self._thread = threading.Thread(target=self._write, daemon=True)
        self.folder: Path | None = None
        self.problem: str | None = None
        self._thread.start()

    def hear_imu(self, sample: Sequence[float]) -> None:
        self._hear("imu.csv", sample)

    def hear_receiver(self, t_s: float, place: LatLon, sigma_m: float = UNSTATED_SIGMA_M) -> None:
        self._hear("gps.csv", (t_s, *place, sigma_m, math.nan, math.nan, math.nan))
        self._receiver.add_truth(t_s, *place)

    def _hear(self, file: str, sample: Sequence[float]) -> None:
        if sample[0] < self._part.latest_s[file] - CLOCK_RESET_S:
            self._begin_part()
        self._part.add(file, sample, math.inf if self._flying else _BEFORE_TAKE_OFF_S)

    def add(self, camera: Camera, frame: Frame) -> None:
        if self._part.camera not in (None, camera) or frame.t_s < self._part.latest_s["frames"] - CLOCK_RESET_S:
            self._begin_part()
        self._part.camera, self._part.latest_s["frames"], self._flying = camera, frame.t_s, not frame.landed
        while self._held and (frame.landed or not 0 <= frame.t_s - self._held[0].t_s < _TRUTH_WAIT_S):
            self._release()
        due = not self._held or frame.t_s - self._held[-1].t_s >= _EVERY_S
        if due and not frame.landed and frame.image is not None:
            self._held.append(frame)

    def close(self) -> None:
        self._begin_part()
        self._queue.put(None)
        self._thread.join()

    def _begin_part(self) -> None:
        while self._held:
            self._release()
        self._part = _Part()

    def _release(self) -> None:
        frame = self._held.popleft()
        if not self._queue.full():
            self._queue.put((self._part, frame, self._receiver.truth(frame.t_s)))

    def _write(self) -> None:
        while not self._closed:
            try:
                if (first := self._take(None)) and (camera := first[0].camera):
                    self._next = first
                    self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=self._root))
                    write_flight(self.folder, camera, self._frames(first[0], self.folder))
            except Exception as error:  # whatever it was, the queue must keep moving, or `close` would wait for ever
                self._next, self._failed_s = None, time.monotonic()
                self.problem = f"{error}." if isinstance(error, OSError) else f"Recording failed: {error!r}."

    def _frames(self, part: _Part, folder: Path) -> Iterator[tuple[Frame, LatLon | None]]:
        """One part's, with its samples written between them."""
        while not self._closed:
            item = self._take(_IDLE_S)
            if item and item[0] is not part:
                self._next = item
                break
            if item:
                yield item[1:]
            if (item or self._flying) and self._has_room():
                part.write(folder)
        if self._has_room():
            part.write(folder)

    def _take(self, timeout_s: float | None) -> _Item | None:
        """None if no frame came in time, if the disk has no room for it, or at the end."""
        item, self._next = self._next, None
        try:
            item = item or self._queue.get(timeout=timeout_s)
        except queue.Empty:
            return None
        self._closed = item is None
        return item if item and self._has_room() else None

    def _has_room(self) -> bool:
        if time.monotonic() - self._failed_s < _RETRY_S:
            return False
        self._root.mkdir(parents=True, exist_ok=True)
        room = shutil.disk_usage(self._root).free > RESERVE_BYTES
        self.problem = None if room else f"Recording waits until {self._root} has {RESERVE_BYTES // 10**6} MB free."
        return room
