"""Register accesses, as both the static configuration (CDO) and the control stream carry them."""

from typing import NamedTuple


class Write(NamedTuple):
    address: int
    value: int


class MaskWrite(NamedTuple):
    address: int
    value: int
    mask: int


class BlockWrite(NamedTuple):
    address: int
    data: tuple[int, ...]


class MaskPoll(NamedTuple):
    """Waits until the register's bits under `mask` equal `value`."""

    address: int
    value: int
    mask: int


Access = Write | MaskWrite | BlockWrite | MaskPoll
