"""The ways in which three axes can be mixed up, as matrices that mend them."""

from itertools import permutations, product

import numpy as np

from geoloc_ros.arrays import Array

MIX_UPS = [np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
FROM_FORWARD_LEFT_UP = np.diag([1.0, -1, -1])


def describe(mend: Array, sensor: str) -> tuple[str, str]:
    """The cause, and the remedy. `sensor` is the columns' first letter."""
    names, sources = [sensor + axis for axis in "xyz"], np.abs(mend).argmax(axis=1)
    moved = [names[axis] for axis in range(3) if sources[axis] != axis]
    if moved:
        right = (("-" if mend[axis, source] < 0 else "") + names[source] for axis, source in enumerate(sources))
        return f"{_listed(moved)} are swapped", f"Write {','.join(right)} in place of {','.join(names)}"
    reverse = [names[axis] for axis in range(3) if mend[axis, axis] < 0]
    return f"{_listed(reverse)} {'is' if len(reverse) == 1 else 'are'} reversed", f"Negate {_listed(reverse)}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
