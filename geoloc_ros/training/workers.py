"""Prepares data ahead of the model, in threads or in processes."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import cv2
import torch
from torch.utils.data import DataLoader

from geoloc_ros.errors import InputError

Progress = Callable[[str, int, int], None]  # a stage's name, how much of it is done, and of how much
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AHEAD = 512  # pictures: several batches
_SHARED_BATCHES = 3  # for each process: the two that it makes ahead, and one that is being read


def _cores() -> int:
    """This rank's share of the machine."""
    return min(max(len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1), 16)


def prefetched(make: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map`, in order, in threads. Decoding and OpenCV release the interpreter's lock."""
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(_cores())
    try:
        for item in items:
            pending.append(pool.submit(make, item))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def processes(batch_bytes: int) -> int:
    """As many as have a core, and room for their batches in shared memory. Docker gives only 64 MB of that."""
    return min(_cores() - 1, shutil.disk_usage("/dev/shm").free // (_SHARED_BATCHES * batch_bytes))


def in_processes(make: Callable[[_Item], Any], items: Sequence[_Item], batch_bytes: int) -> Iterator[Any]:
    """`map`, in order, for batches of tensors. `make` runs in forks, so it must use no file that is already open.

    Threads cannot feed a fast GPU: they hold the interpreter's lock that each kernel's launch needs.
    """

    def made(item: _Item) -> Any:
        try:
            return make(item)
        except InputError as error:  # torch would put a traceback into its message
            return error

    workers = min(processes(batch_bytes), len(items)) if len(items) > 1 else 0
    loader = DataLoader(
        items,
        batch_size=None,
        collate_fn=made,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        pin_memory=torch.cuda.is_available(),
        generator=torch.Generator(),  # or it would draw from the model's
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # OpenCV's pool does not survive a fork
    try:
        batches = iter(loader)
    finally:
        cv2.setNumThreads(threads)
    for batch in batches:
        if isinstance(batch, InputError):
            raise batch
        yield batch
