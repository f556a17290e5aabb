"""How a case can end."""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    ILLEGAL = "illegal"
    SKIPPED = "skipped"
    MISMATCH = "mismatch"
    TIMEOUT = "timeout"
    ERROR = "error"


FAILURES = (Status.MISMATCH, Status.TIMEOUT, Status.ERROR)
