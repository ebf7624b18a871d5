"""A recorded flight through the path that flies."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.causes import Finding
from geoloc_ros.errors import InputError
from geoloc_ros.estimation.step import STILL_S
from geoloc_ros.flights.flight import Flight, Record
from geoloc_ros.flights.images import encode_image
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Estimate, Frame
from geoloc_ros.onboard.companion import Companion, Setup
from geoloc_ros.onboard.learned import save_learned

# Together they keep the report's pictures to about 6 MB, however long the flight.
_MAX_PREVIEWS = 300
_PREVIEW_PX = 320
_PREVIEW_QUALITY = 55
_TRUTH_SIGMA_M = 1.5  # of a consumer receiver, which is where a recording's truth usually comes from


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    estimate: Estimate
    ms: float  # spent in the localiser
    withheld: Finding | None  # why the autopilot would not get this position as a valid fix
    preview: bytes | None = None  # a small JPEG of the frame, for the report
    inertial: bool | None = None  # whether the IMU carried it, where that is known

    @property
    def sent(self) -> bool:
        return self.withheld is None

    @property
    def reason(self) -> str:
        """Why it is not sent or, if it is, why the latest match failed."""
        return self.withheld.name if self.withheld else self.estimate.reason.value if self.estimate.reason else ""


class Replay:
    """Yields one result for each frame, once."""

    def __init__(self, flight: Flight, area: Map, setup: Setup, gps: Iterable[Array], previews: bool) -> None:
        self._flight, self._previews, self._given = flight, previews, setup.settings.calibration
        setup = replace(setup, settings=flight.settings(setup.settings), live=_could_be_live(flight.records))
        self._companion = Companion(area, flight.camera, setup)
        self._labels = deque[tuple[str, bytes | None]]()
        self._outcomes = self._companion.fly(self._frames(), gps, [flight.imu])

    def _frames(self) -> Iterator[Frame]:
        stride = preview_stride(len(self._flight.records))
        for index, (name, frame) in enumerate(self._flight.frames()):
            image = frame.image if self._previews and index % stride == 0 else None
            self._labels.append((name, None if image is None else preview(image)))
            yield frame

    def __iter__(self) -> "Replay":
        return self

    def __next__(self) -> Result:
        outcome = next(self._outcomes)
        name, picture = self._labels.popleft()
        return Result(name, outcome.estimate, outcome.ms, outcome.withheld, picture, outcome.inertial)

    def save_learned(self, folder: Path) -> Path | None:
        """The calibration that the frames so far have shown. None if they have shown nothing."""
        calibration = self._companion.navigator.learned()
        return save_learned(calibration, folder, self._given) if calibration else None


def replay(
    flight: Flight, area: Map, setup: Setup = Setup(), gps: Iterable[Array] = (), previews: bool = True
) -> Replay:
    """No GPS reaches the localiser but the samples in `gps`."""
    return Replay(flight, area, setup, gps, previews)


def _could_be_live(records: list[Record]) -> bool:
    """Whether the node could have been given it: video, with the whole attitude that an autopilot reports."""
    gaps_s = np.diff([record.t_s for record in records])
    whole = any(record.has_attitude for record in records)
    return whole and len(gaps_s) > 0 and bool(np.median(gaps_s) < STILL_S)


def receiver(flight: Flight, jam_at_s: float) -> Array:
    """The receiver's samples until this long after the first frame. The truth stands in where none are recorded."""
    samples = flight.gps
    if not (len(samples) or flight.jammed):
        known = (record for record in flight.records if record.name in flight.truth)
        samples = np.array([(each.t_s, *flight.truth[each.name], _TRUTH_SIGMA_M, *[np.nan] * 3) for each in known])
        if not len(samples):
            raise InputError(f"{flight.path} holds no GPS. Leave out --gps and --jam-at.")
        flight.notes.append("No receiver is recorded, so the truth stood in for one, and may flatter the errors.")
    return np.asarray(samples[samples[:, 0] < flight.records[0].t_s + jam_at_s])


def preview_stride(frames: int) -> int:
    """Every so many frames get a picture in the report."""
    return max(1, -(-frames // _MAX_PREVIEWS))


def preview(image: Array) -> bytes:
    step = max(1, max(image.shape) // (3 * _PREVIEW_PX))  # averaging all of a 4K frame would cost more than placing it
    image = image[::step, ::step]
    scale = min(1, _PREVIEW_PX / max(image.shape))
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    return encode_image(cv2.resize(image, size, interpolation=cv2.INTER_AREA), quality=_PREVIEW_QUALITY)
