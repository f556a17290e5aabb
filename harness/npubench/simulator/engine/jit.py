"""How the engine's functions are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Record = Any  # an element of a structured array, whose fields numba reads as attributes
_Function = TypeVar("_Function", bound=Callable[..., Any])

# The engine allocates nothing, and counting references would cost more than its work.
_jit: Callable[..., Any] = partial(
    cast(Any, numba.jit), nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True
)


def compiled(function: _Function) -> _Function:
    """For a function that only other compiled functions call."""
    return cast(_Function, _jit(function, no_cpython_wrapper=True))


def entry_point(function: _Function) -> _Function:
    return cast(_Function, _jit(function, cache=True))
