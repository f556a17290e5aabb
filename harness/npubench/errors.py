"""Errors that end a command with a message and an exit status, never with a traceback."""


class InputError(ValueError):
    """What the user gave cannot be used (exit 2). The message names the file and the cause."""


class UnavailableError(RuntimeError):
    """The hardware or toolchain asked for cannot be used (exit 3)."""
