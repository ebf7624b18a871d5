"""A sparse pyramid in two files: the blocks end to end, and an index that holds each one's checksum."""

import os
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.maps import resample
from geoloc_ros.maps.manifest import damaged
from geoloc_ros.registration.features import CHANNELS, STRIDE

BLOCK_PX = 256
BLOCK_CELLS = BLOCK_PX // STRIDE
_INDEX = np.dtype([("key", "<i8"), ("offset", "<i8"), ("size", "<u4"), ("crc", "<u4")])
_LENGTH = struct.Struct("<I")
_JPEG_QUALITY = 92
_FEATURE_SCALE = 127  # features lie within ±1
_KEY_BITS = 24


def block_key(level: int, row: int, column: int) -> int:
    return (level << _KEY_BITS | row) << _KEY_BITS | column


def encode_image(rgb: Array, mask: Array) -> bytes:
    """The JPEG's length, the JPEG, and the mask's bits deflated."""
    if not mask.all():  # black would ring into the imagery beside it
        rgb = np.where(mask[..., None], rgb, rgb[mask].mean(0).astype(np.uint8))
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return _LENGTH.pack(jpeg.size) + jpeg.tobytes() + zlib.compress(np.packbits(mask).tobytes())


def decode_image(block: bytes) -> Array:
    """uint8 RGBA."""
    end = _LENGTH.size + _LENGTH.unpack_from(block)[0]
    bgr = cv2.imdecode(np.frombuffer(block[_LENGTH.size : end], np.uint8), cv2.IMREAD_COLOR)
    mask = np.unpackbits(np.frombuffer(zlib.decompress(block[end:]), np.uint8)).reshape(BLOCK_PX, BLOCK_PX)
    return resample.join(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), mask.view(bool))


def encode_features(cells: Array) -> bytes:
    return np.rint(cells * _FEATURE_SCALE).astype(np.int8).tobytes()


def decode_features(block: bytes) -> Array:
    """float32 (BLOCK_CELLS, BLOCK_CELLS, CHANNELS)."""
    cells = np.frombuffer(block, np.int8).reshape(BLOCK_CELLS, BLOCK_CELLS, CHANNELS)
    return np.multiply(cells, 1 / _FEATURE_SCALE, dtype=np.float32)


def write_blocks(path: Path, blocks: Iterable[tuple[int, bytes]]) -> None:
    """Write (key, block) pairs to `path`, and their index beside it."""
    entries = []
    with path.open("wb") as file:
        for key, block in blocks:
            entries.append((key, file.tell(), len(block), zlib.crc32(block)))
            file.write(block)
    path.with_suffix(".index").write_bytes(np.sort(np.array(entries, _INDEX), order="key").tobytes())


class Blocks:
    """Safe across threads. The file stays open, so it can still be read after the map is rebuilt."""

    def __init__(self, path: Path, index: bytes) -> None:
        self._path, self._index = path, np.frombuffer(index, _INDEX)
        self._keys = self._index["key"].copy()
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def read(self, level: int, row: int, column: int) -> bytes | None:
        if min(row, column) < 0 or max(row, column) >> _KEY_BITS:
            return None
        key = block_key(level, row, column)
        at = int(self._keys.searchsorted(key))
        return self._read(at) if at < len(self._keys) and self._keys[at] == key else None

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        return ((int(key), self._read(at)) for at, key in enumerate(self._keys))

    def _read(self, at: int) -> bytes:
        _, offset, size, crc = self._index[at].item()
        block = os.pread(self._file, size, offset)
        if zlib.crc32(block) != crc:
            raise damaged(self._path, "has been altered")
        return block
