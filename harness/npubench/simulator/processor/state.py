"""The records on which the interpreter works.

All registers lie in one array of bytes, the *file*, and a *place* is an offset into it. Nothing on
a core waits for a result, so an instruction leaves its result in the *frame* of the cycle in which
it issued, and a `WRITE` moves it to its register when the instruction's latency is over.
"""

from enum import IntEnum
from typing import Any

import numpy as np

PIPELINE = 16  # more cycles than any instruction takes
DELAY_SLOTS = 5
VECTOR = 64  # bytes
MAX_LANES = 256
MAX_PRODUCTS = 64
POINTER_MASK = (1 << 20) - 1
WORD_MASK = (1 << 32) - 1

# Data memory as a core sees it: the south, west and north neighbours', and then its own.
DATA_START = 0x40000
WINDOWS = 4
WINDOW_SHIFT, BANK_SHIFT = 16, 14
WINDOW_BYTES = 1 << WINDOW_SHIFT
PROGRAM_BYTES = 0x4000
READ, WRITTEN = 1, 2  # flags in `touched`

# The places that the interpreter itself knows. `lowering/registers.py` lays out the rest.
ZEROS = 0  # as many as the largest operand
WORK, FORWARDED_A, FORWARDED_B = 512, 768, 1024  # scratch space within one micro-operation
ONE, SP, LS, LE, LC = range(1280, 1300, 4)
REGISTERS = 1344
FRAMES = 8192  # a place from here on is within its bundle's frame
FRAME_BYTES = 49 * 64  # an odd number of cache lines, so that frames do not evict one another
FILE_BYTES = FRAMES + PIPELINE * FRAME_BYTES

# Offsets within the four registers that describe one dimension of an address pattern.
WRAP_STEP, LAST_COUNT, STEP, COUNT = range(0, 16, 4)


class Op(IntEnum):
    """The micro-operations. `units/execute.py` shows which operands each takes."""

    LOAD = 0
    STORE = 1
    COPY = 2
    SCALAR = 3
    SCALAR_FLOAT = 4
    ADVANCE = 5
    ADVANCE_PATTERN = 6
    LOAD_UNALIGNED = 7
    STORE_UNALIGNED = 8
    LOOK_UP = 9
    JUMP = 10
    REQUEST = 11
    LANEWISE = 12
    SHUFFLE = 13
    SHIFT = 14
    BROADCAST = 15
    EXTRACT = 16
    INSERT = 17
    WIDEN = 18
    NARROW = 19
    CONVERT = 20
    MULTIPLY = 21
    ACCUMULATE = 22


class Kind(IntEnum):
    """Why a core has stopped."""

    BUDGET = 0
    ACQUIRE = 1
    RELEASE = 2
    GET_STREAM = 3
    PUT_STREAM = 4
    GET_CASCADE = 5
    PUT_CASCADE = 6
    DONE = 7
    CALL = 8
    RETURN = 9


class Notice(IntEnum):
    """Requests that `Core` answers itself."""

    STACK_SET = 16
    PUT_HEADER = 17


class Fault(IntEnum):
    NONE = 0
    MISALIGNED = 1
    OUT_OF_BOUNDS = 2
    STACK_OVERFLOW = 3
    UNSUPPORTED = 4  # an instruction, or a mode of one
    UNDECODABLE = 5
    OFF_PROGRAM = 6


class Stop(IntEnum):
    """Why the compiled loop has returned."""

    BUDGET = 0
    REQUESTS = 1
    NOT_LOWERED = 2
    FAULT = 3


def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype((np.record, np.dtype(list(fields), align=True)))


def _fields(names: str, kind: type) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


# `delay` counts cycles from the bundle's issue. `result` and `a` to `f` are places. `a` and `b` may
# be read through a bypass, which is a bit or else 0, and then their sizes follow it.
OPERATION = _record(
    *_fields("op delay result a b c d e f bypass a_bypassed b_bypassed length pc", np.uint16),
    *_fields("constant mode", np.int32),
)
# `source` is in the frame. `mask` keeps the bits that a scalar register has.
WRITE = _record(*_fields("to source length bypass delay", np.uint16), ("mask", np.uint32))
BUNDLE = _record(
    *_fields("length first_operation first_delayed end_operation first_write end_write", np.uint32)
)

_MOST_IN_A_CYCLE = 120
_DUE = _record(
    *_fields("jumps target jump_kind return_address", np.int64),
    *_fields("operation_count write_count bypasses", np.uint32),
    ("operations", np.uint32, (_MOST_IN_A_CYCLE,)),  # rows of the program's tables
    ("writes", np.uint32, (_MOST_IN_A_CYCLE,)),
)
_VIEWS = "u1 i1 u2 i2 u4 i4 i8 f4 f8"  # of the file, named for their lanes' types
_STATE = _record(
    ("file", np.uint8, (FILE_BYTES,)),
    ("integers", np.int64, (2, MAX_LANES)),  # operands, unpacked
    ("reals", np.float64, (2, MAX_LANES)),
    *_fields("pc previous_pc cycle bundles stalls multiplies depth watch_depth", np.int64),
    *_fields("fault fault_pc fault_value fault_size", np.int64),
    *_fields("stack_limit tracing misaligned_count", np.int64),
    *_fields("split_banks banks_once banks_twice conflicts request_count draining", np.int64),
    ("requests", np.int64, (8, 4)),  # kind, target, value, place of the data
    ("windows", np.int64, ((POINTER_MASK >> WINDOW_SHIFT) + 1,)),  # in bytes, or negative
    ("bank_accesses", np.int64, (WINDOWS * WINDOW_BYTES >> BANK_SHIFT,)),
    ("due", _DUE, (PIPELINE,)),  # indexed by cycle
    ("misaligned", np.uint32, (PROGRAM_BYTES // 2, 2)),  # a bundle's first such address and size
    ("touched", np.uint8, (WINDOWS * WINDOW_BYTES // 4,)),
)


def _with_views(record: np.dtype[np.void]) -> np.dtype[np.void]:
    """Adds fields that overlay the file, which comes first."""
    assert record.fields is not None
    fields = {name: field[:2] for name, field in record.fields.items()}
    for view in _VIEWS.split():
        fields[view] = (np.dtype((view, (FILE_BYTES // np.dtype(view).itemsize,))), 0)
    del fields["file"]
    formats, offsets = zip(*fields.values(), strict=True)
    layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets}
    return np.dtype((np.record, np.dtype(layout, align=True)))


CORE = _with_views(_STATE)
