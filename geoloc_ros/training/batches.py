"""Which pairs go into which batch."""

from collections import deque

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.training.data import apart

NEGATIVE_FROM = 0.75  # view widths: tiles that are closer share too much ground to be told apart
_POOL = 2048  # look-alikes are mined within pools of this many pairs, so the cost grows no faster than the data


def with_look_alikes(order: Array, positions: Array, descriptors: Array, count: int) -> Array:
    """`order` rearranged, so that each pair is followed by the `count` distant ones that look most like it."""
    result = []
    for pool in np.array_split(order, -(-len(order) // _POOL)):
        vectors = descriptors[pool].astype(np.float32)
        likeness = vectors @ vectors.T
        likeness[apart(positions[pool], positions[pool]) < NEGATIVE_FROM] = -np.inf
        free = np.ones(len(pool), bool)
        for first in range(len(pool)):
            if not free[first]:
                continue
            group, scores = [first], np.where(free, likeness[first], -np.inf)
            while len(group) <= count and np.isfinite(scores.max()):
                group.append(int(scores.argmax()))
                scores[np.isinf(likeness[group[-1]])] = -np.inf
            free[group] = False
            result += pool[group].tolist()
    return np.array(result)


def deal(order: Array, classes: Array, size: int) -> Array:
    """(len(order) // size, size) indices, with no class twice in a row. There must be `size` classes at least.

    A pair whose class is in the batch already waits for the next. When only such pairs are left, `order` starts again.
    """
    queue, batches = deque(order.tolist()), []
    for _ in range(len(order) // size):
        batch: dict[int, int] = {}
        waiting: list[int] = []
        while len(batch) < size:
            if not queue:
                queue.extend(order.tolist())
                waiting = []
            index = queue.popleft()
            if classes[index] in batch:
                waiting.append(index)
            else:
                batch[classes[index]] = index
        queue.extendleft(reversed(waiting))
        batches.append(list(batch.values()))
    return np.array(batches)
