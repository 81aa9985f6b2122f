"""How kernels are compiled: cached on disk, free of the GIL, and dividing by zero as NumPy does."""

from typing import Any

from numba import njit
from numba.extending import register_jitable

allocating_kernel = njit(cache=True, nogil=True, error_model="numpy")

# For code that allocates nothing. Without reference counts, a call that passes arrays costs no more than in C.
_BARE: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
kernel = njit(cache=True, nogil=True, **_BARE)
inlined = njit(forceinline=True, nogil=True, **_BARE)
helper = register_jitable(**_BARE)
