"""Errors that end a command with a message and an exit status, never with a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """What the user gave cannot be used (exit 2). The message names the file and the cause."""


class UnavailableError(RuntimeError):
    """The hardware or toolchain asked for cannot be used (exit 3)."""


class LaunchError(RuntimeError):
    """A design hung or faulted, or the simulator cannot run it. `status` is as a row's would be."""

    def __init__(self, message: str, status: str = "error") -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def blame(where: object) -> Iterator[None]:
    """Says where bad input was found."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def describe_fault(fault: Exception) -> str:
    """An exception that nobody expected costs one row, not the sweep. This is its `detail`."""
    return f"{type(fault).__name__}: {fault}"
