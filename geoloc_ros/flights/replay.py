"""A recorded flight through the Localizer."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import cv2

from geoloc_ros.arrays import Array
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.images import encode_image
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.navigation.messages import Estimate

# Together they keep the report's pictures to about 6 MB, however long the flight.
_MAX_PREVIEWS = 300
_PREVIEW_PX = 320
_PREVIEW_QUALITY = 55


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    estimate: Estimate
    ms: float  # spent in the Localizer
    preview: bytes | None = None  # a small JPEG of the frame, for the report


def replay(
    flight: Flight, localizer: Localizer, cold: bool = False, start: LatLon | None = None, previews: bool = True
) -> Iterator[Result]:
    """One result for each frame. `cold` forgets everything between frames, so `start` then serves only the first."""
    stride = preview_stride(len(flight.records))
    for index, (name, frame) in enumerate(flight.frames()):
        if cold:
            localizer.reset()
        if start is not None and index == 0:
            localizer.start_at(*start)
        began = time.perf_counter()
        estimate = localizer.step(frame)
        ms = (time.perf_counter() - began) * 1000
        image = frame.image if previews and index % stride == 0 else None
        yield Result(name, estimate, ms, None if image is None else preview(image))


def preview_stride(frames: int) -> int:
    """Every so many frames get a picture in the report."""
    return max(1, -(-frames // _MAX_PREVIEWS))


def preview(image: Array) -> bytes:
    step = max(1, max(image.shape) // (3 * _PREVIEW_PX))  # averaging all of a 4K frame would cost more than placing it
    image = image[::step, ::step]
    scale = min(1, _PREVIEW_PX / max(image.shape))
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    return encode_image(cv2.resize(image, size, interpolation=cv2.INTER_AREA), quality=_PREVIEW_QUALITY)
