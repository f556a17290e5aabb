"""How a case can end, and how far its cores were checked."""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    ILLEGAL = "illegal"
    SKIPPED = "skipped"
    MISMATCH = "mismatch"
    TIMEOUT = "timeout"
    ERROR = "error"


FAILURES = (Status.MISMATCH, Status.TIMEOUT, Status.ERROR)


class CoreCheck(StrEnum):
    """What the simulator made of the cores' machine code."""

    EXECUTED = "executed"  # every instruction was run
    SAMPLED = "sampled"  # each distinct kernel call was run and matched numpy, which did the rest
    ASSUMED = "assumed"  # their work was taken from keys or a parameter block
