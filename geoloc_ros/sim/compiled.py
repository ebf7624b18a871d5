"""Machine code for the loops over rays and pixels. It is compiled on first use, and then kept on disk.

Numba notices a change only in a function's own file, so a compiled function calls none from another file.
"""

from typing import Any

from numba import njit

_OPTIONS = {"fastmath": True, "error_model": "numpy"}
_njit: Any = njit  # its stubs differ from release to release, and numba's own types do not map onto Python's

compiled = _njit(cache=True, **_OPTIONS)
inlined = _njit(inline="always", **_OPTIONS)
# For a function that makes no array. Counting the references to its arguments would take as long as its work.
uncounted = _njit(cache=True, _nrt=False, **_OPTIONS)
