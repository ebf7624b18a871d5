"""Polite HTTP. An address may hold a key, so no message here repeats more of it than the host."""

import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from geoloc_ros.errors import InputError

_TRIES = 6
_FIRST_PAUSE_S = 0.5  # doubles with each try
_MAX_PAUSE_S = 300.0
_TIMEOUT_S = 60.0
_MAX_BYTES = 64 << 20  # a national service's capabilities reach a few tens of megabytes
_ABSENT = (204, 404)
_TRY_AGAIN = (408, 429, 500, 502, 503, 504)


def host(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname
    raise InputError("The source is neither a preset nor an http(s) address. See geoloc map fetch --help.")


class Client:
    """All threads share one limit of requests a second, and all wait when the server asks one to."""

    def __init__(self, rate_hz: float) -> None:
        if not rate_hz > 0:
            raise InputError("--rate must be more than 0 requests a second.")
        self.rate_hz = rate_hz
        self.stopped = threading.Event()
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "geoloc_ros map fetch"
        self._lock, self._next_s = threading.Lock(), 0.0

    def get(self, url: str) -> bytes | None:
        """The body, or None where the server has nothing."""
        name, trouble = host(url), ""
        for attempt in range(_TRIES):
            self._take_turn()
            pause_s = _FIRST_PAUSE_S * 2**attempt
            try:
                with self._session.get(url, timeout=_TIMEOUT_S, stream=True) as response:
                    status = response.status_code
                    if status in _ABSENT:
                        return None
                    if response.ok:
                        return _body(response, name)
                    if status not in _TRY_AGAIN:
                        mend = "the key and the provider's terms" if status in (401, 403) else "the address and layer"
                        raise InputError(f"{name} refused the request with HTTP {status}. Check {mend}.")
                    trouble = f"HTTP {status}"
                    with suppress(InvalidHeader):
                        pause_s = max(pause_s, Retry().parse_retry_after(response.headers.get("Retry-After", "0")))
            except requests.RequestException as error:
                trouble = type(error).__name__
            if pause_s > _MAX_PAUSE_S:
                raise InputError(f"{name} asks for a pause of {pause_s / 60:.0f} minutes. Run this again then.")
            with self._lock:
                self._next_s = max(self._next_s, time.monotonic() + pause_s)
        raise InputError(f"{name} failed {_TRIES} times, lastly with {trouble}. Run this again later to carry on.")

    def _take_turn(self) -> None:
        while True:
            with self._lock:
                wait_s = self._next_s - time.monotonic()
                if wait_s <= 0 and not self.stopped.is_set():
                    self._next_s = time.monotonic() + 1 / self.rate_hz
                    return
            if self.stopped.wait(wait_s):
                raise InputError("The download was stopped. Run it again to carry on.")


def _body(response: requests.Response, name: str) -> bytes:
    body = bytearray()
    for chunk in response.iter_content(1 << 16):
        body += chunk
        if len(body) > _MAX_BYTES:
            raise InputError(f"{name} sent more than the limit of {_MAX_BYTES >> 20} MB at once. Check the address.")
    return bytes(body)
