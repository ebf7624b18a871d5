"""Machine code for the loops over rays and pixels. It is compiled on first use, and then kept on disk.

Numba notices a change only in a function's own file, so a compiled function calls none from another file.
"""

from numba import njit

compiled = njit(cache=True, fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", inline="always")
