"""A recorded flight through the path that flies."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.causes import Finding
from geoloc_ros.errors import InputError
from geoloc_ros.flights.flight import Flight, Record
from geoloc_ros.flights.images import encode_image
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Estimate, Frame
from geoloc_ros.navigation.odometry import STILL_S
from geoloc_ros.onboard.companion import Companion, Setup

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

    @property
    def sent(self) -> bool:
        return self.withheld is None

    @property
    def reason(self) -> str:
        """Why it is not sent or, if it is, why the latest match failed."""
        return self.withheld.name if self.withheld else self.estimate.reason.value if self.estimate.reason else ""


def replay(
    flight: Flight, area: Map, setup: Setup = Setup(), gps: Iterable[Array] = (), previews: bool = True
) -> Iterator[Result]:
    """One result for each frame. No GPS reaches the localiser but the samples in `gps`."""
    setup = replace(setup, settings=flight.settings(setup.settings), live=_could_be_live(flight.records))
    companion = Companion(area, flight.camera, setup)
    stride, labels = preview_stride(len(flight.records)), deque[tuple[str, bytes | None]]()

    def frames() -> Iterator[Frame]:
        for index, (name, frame) in enumerate(flight.frames()):
            image = frame.image if previews and index % stride == 0 else None
            labels.append((name, None if image is None else preview(image)))
            yield frame

    def results() -> Iterator[Result]:
        for outcome in companion.fly(frames(), gps, [flight.imu]):
            name, picture = labels.popleft()
            yield Result(name, outcome.estimate, outcome.ms, outcome.withheld, picture)

    return results()


def _could_be_live(records: list[Record]) -> bool:
    """Whether the node could have been given it: video, with the whole attitude that an autopilot reports."""
    gaps_s = np.diff([record.t_s for record in records])
    whole = any(None not in (record.yaw_deg, record.pitch_deg, record.roll_deg) for record in records)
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
