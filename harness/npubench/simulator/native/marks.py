"""Marks the functions to be compiled. They stay plain Python, and numba is not imported."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

IS_INLINED: dict[Callable[..., Any], bool] = {}  # of every marked function


def compiled(function: _Function) -> _Function:
    IS_INLINED[function] = False
    return function


def inlined(function: _Function) -> _Function:
    """For a function on the way of most calls."""
    IS_INLINED[function] = True
    return function
