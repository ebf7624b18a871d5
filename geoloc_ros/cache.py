"""Keeps slow results, such as exported models, in the user's cache folder."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from geoloc_ros.jobs import write_whole


def cached(name: str, key: Sequence[bytes], make: Callable[[], bytes]) -> bytes:
    """What `make` returns, which must depend on nothing but `key`. A damaged entry is made again."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "geoloc_ros"
    path = folder / f"{_digest(b''.join(map(_digest, key))).hex()[:32]}-{name}"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == _digest(stored[32:]):
            return stored[32:]
    content = make()
    with suppress(OSError):  # a read-only home costs only time
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, _digest(content) + content)
    return content


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
