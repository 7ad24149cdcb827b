"""Loops that numba compiles.

Hot loops index with unsigned integers. numba then leaves out its check for a negative index, which
would keep the loop from being vectorised. Its cache notices a change only to a function's own file,
so delete `__pycache__` after changing a function that another file's loops call.
"""

from collections.abc import Callable
from typing import Any, cast

import numba

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered, and so vectorised. Infinities keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function at its first call. Later processes load it from numba's cache."""
    try:
        return cast(Function, numba.njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return cast(Function, numba.njit(function, **_OPTIONS))
