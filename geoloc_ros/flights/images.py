"""Encoded images to the arrays that a Frame holds."""

import io
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.camera import Camera

MAX_PIXELS = 110_000_000  # the largest survey cameras on drones have 102 million
_MAX_FILE_BYTES = 6 * MAX_PIXELS + 2**20  # 16-bit colour with no compression
_QUICK_PIXELS = 1920 * 1080  # up to here a frame decodes in under 10 ms
_DECODERS = 3  # the largest images then hold 1.3 GB between them
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP")
_WARNINGS = threading.RLock()  # their filters belong to the whole process
# What Pillow raises for bytes that are no image.
UNREADABLE = (OSError, ValueError, LookupError, SyntaxError, Image.DecompressionBombError)


def check_size(source: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{source}: {width}×{height} is past the limit of {MAX_PIXELS:,} pixels. Scale it down.")


@contextmanager
def open_header(source: Path | io.BytesIO) -> Iterator[Image.Image]:
    """An image's size and tags, with no pixels read."""
    with _WARNINGS, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of sizes below our limit, and of tags that we don't read
        with Image.open(source, formats=_FORMATS) as image:
            yield image


def decode_image(data: bytes) -> Array | None:
    """RGB or grey uint8, or None. The orientation tag is ignored, as a calibration describes the sensor."""
    try:
        with open_header(io.BytesIO(data)) as header:
            width, height = header.size
    except UNREADABLE:
        return None
    if width * height > MAX_PIXELS:
        return None
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        return None
    image = to_8_bits(image)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def read_image(path: Path) -> Array | None:
    try:
        return decode_image(path.read_bytes()) if path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES else None
    except OSError:
        return None


def decode_ahead(
    decode: Callable[[Any], Array | None], sources: Iterable[Any], camera: Camera
) -> Iterator[Array | None]:
    """`map`, with large images decoded on other cores while the caller works: at 4K that is most of a replay."""
    if camera.width * camera.height <= _QUICK_PIXELS:
        yield from map(decode, sources)
        return
    with ThreadPoolExecutor(_DECODERS) as pool:
        coming: deque[Future[Array | None]] = deque()
        for source in sources:
            coming.append(pool.submit(decode, source))
            if len(coming) > _DECODERS:
                yield coming.popleft().result()
        yield from (image.result() for image in coming)


def to_8_bits(image: Array) -> Array:
    """Deeper images are stretched, as most sensors fill only 10 to 14 of their 16 bits."""
    if image.dtype == np.uint8:
        return image
    return np.asarray(cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U))


def encode_image(image: Array, suffix: str = ".jpg", quality: int = 95) -> bytes:
    """The inverse of `decode_image`."""
    bgr = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return bytes(cv2.imencode(suffix, bgr, [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else [])[1])
