"""Shadow mode's record of a flight, as a flight folder whose truth is the receiver's. No ROS here."""

import itertools
import queue
import shutil
import tempfile
import threading
import time
from collections import deque
from pathlib import Path

from geoloc_ros.flights.folder import write_flight
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.telemetry import Telemetry

_EVERY_S = 0.19  # 5 Hz, which odometry still follows, is about 1.5 MB/s at 720p
_TRUTH_WAIT_S = 1.2  # a frame's truth needs the receiver's next fix, which may be a second away
RESERVE_BYTES = 200_000_000  # left for the state file and the logs


class Recorder:
    """A thread writes, so a slow disk costs recorded frames and never a fix."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._receiver = Telemetry(keep_s=10)
        self._held: deque[tuple[Camera, Frame]] = deque()
        self._queue: queue.Queue[tuple[Camera, Frame, LatLon | None] | None] = queue.Queue(maxsize=20)
        self._thread = threading.Thread(target=self._write, daemon=True)
        self.folder: Path | None = None
        self.problem: str | None = None
        self._thread.start()

    def hear_receiver(self, t_s: float, place: LatLon) -> None:
        self._receiver.add_truth(t_s, *place)

    def add(self, camera: Camera, frame: Frame) -> None:
        while self._held and (frame.landed or not 0 <= frame.t_s - self._held[0][1].t_s < _TRUTH_WAIT_S):
            self._release()
        due = not self._held or frame.t_s - self._held[-1][1].t_s >= _EVERY_S
        if due and not frame.landed and frame.image is not None:
            self._held.append((camera, frame))

    def close(self) -> None:
        while self._held:
            self._release()
        self._queue.put(None)
        self._thread.join()

    def _release(self) -> None:
        camera, frame = self._held.popleft()
        if not self._queue.full():
            self._queue.put((camera, frame, self._receiver.truth(frame.t_s)))

    def _write(self) -> None:
        items = iter(self._queue.get, None)
        while True:
            try:
                for camera, run in itertools.groupby(filter(self._has_room, items), key=lambda item: item[0]):
                    self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=self._root))
                    write_flight(self.folder, camera, ((frame, place) for _, frame, place in run))
                return
            except OSError as error:
                self.problem = f"{error}."

    def _has_room(self, _: object) -> bool:
        self._root.mkdir(parents=True, exist_ok=True)
        room = shutil.disk_usage(self._root).free > RESERVE_BYTES
        self.problem = None if room else f"Recording waits until {self._root} has {RESERVE_BYTES // 10**6} MB free."
        return room
