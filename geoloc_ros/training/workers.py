"""Prepares pictures in threads, ahead of the model. Decoding and OpenCV release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Progress = Callable[[str, int, int], None]  # a stage's name, how much of it is done, and of how much
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AHEAD = 512  # pictures: several batches


def prefetched(make: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map`, in order."""
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(min(max((os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1), 16))
    try:
        for item in items:
            pending.append(pool.submit(make, item))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
