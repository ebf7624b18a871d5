"""Saves the calibration that a flight has measured, and never over a user's file."""

import hashlib
import itertools
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import yaml

from geoloc_ros.jobs import write_whole
from geoloc_ros.navigation.calibration import Calibration

_NAME = "learned-calibration"
_MOST_BYTES = 4096  # of a file of ours


def save_learned(calibration: Calibration, folder: Path, given: Path | None) -> Path:
    """Only an earlier file of ours is replaced, and not if it has been edited or is the `given` calibration."""
    folder.mkdir(parents=True, exist_ok=True)
    names = itertools.chain([_NAME], (f"{_NAME}-{number}" for number in itertools.count(2)))
    path = next(path for name in names if _is_free(path := folder / f"{name}.yaml", given))
    body = yaml.safe_dump(calibration.model_dump(), sort_keys=False).encode()
    write_whole(path, _heading(body) + body)
    return path


def _heading(body: bytes) -> bytes:
    digest = hashlib.sha256(body).hexdigest()[:12]
    return f"# Learned in flight. The next run replaces it unless it is edited or in use. Checksum {digest}\n".encode()


def _is_free(path: Path, given: Path | None) -> bool:
    if path.is_symlink() or (given and path.resolve() == given.resolve()):
        return False
    if not path.exists():
        return True
    try:
        content = path.read_bytes() if path.is_file() and path.stat().st_size <= _MOST_BYTES else b""
    except PermissionError:
        return False
    body = content.partition(b"\n")[2]
    return content == _heading(body) + body


class Keeper:
    """A thread writes, so a slow disk never delays a fix."""

    def __init__(self, folder: Path, given: Path | None) -> None:
        self._folder, self._given = folder, given
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._saved: Calibration | None = None
        self.path: Path | None = None
        self.error: OSError | None = None

    def keep(self, calibration: Calibration | None) -> None:
        """Passed over while the last one is still being written."""
        if self._writing is None or self._writing.done():
            self._writing = self._thread.submit(self._save, calibration)

    def close(self, calibration: Calibration | None) -> None:
        self._thread.shutdown()
        self._save(calibration)

    def _save(self, calibration: Calibration | None) -> None:
        try:
            if calibration and calibration != self._saved:
                self.path, self._saved = save_learned(calibration, self._folder, self._given), calibration
            self.error = None
        except OSError as error:
            self.error = error
