"""How the interpreter's functions are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Record = Any  # an element of a structured array, whose fields numba reads as attributes
INTERPRETED = bool(vars(numba.config)["DISABLE_JIT"])
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Unlike `numba.jit`, this does not compile a function anew for each constant that it is passed.
_jitable: Callable[..., Any] = partial(
    cast(Any, register_jitable), error_model="numpy", _nrt=False, no_cfunc_wrapper=True
)

# Under NUMBA_DISABLE_JIT=1 too, arithmetic on what this gives is 64 bits wide and wraps.
wide: Any = np.int64
# As an index, it spares the test for a negative one.
unsigned: Any = np.uint32


def compiled(function: _Function) -> _Function:
    return cast(_Function, _jitable()(function))


def inlined(function: _Function) -> _Function:
    """For a function on the way of most bundles."""
    return cast(_Function, _jitable(forceinline=True)(function))


def merged(function: _Function) -> _Function:
    """For a large function with one caller, which LLVM would otherwise optimise twice."""
    return cast(_Function, cast(Any, numba.jit)(function, inline="always"))
