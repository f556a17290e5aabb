"""The parameter block, which tells the core program (and the simulator) what a core computes.

It lies at the start of the core's data memory. The stack follows it, then the buffers.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from npubench.npu.device import WORD
from npubench.npu.dtypes import DType
from npubench.npu.errors import FormatError
from npubench.npu.kernels import Kernel

MAGIC = 0x3142504E  # "NPB1"
BLOCK_BYTES = 128
RESERVED_BYTES = 1024  # the block and the smallest stack
MAX_DEPTH = 14  # a core tile's 16 BDs, less one for each of the other operands

# magic, trips, repeats; tile and block as m, n, k; dtype, out_dtype, kernel; three flags
_HEADER = struct.Struct("<3I3H3B3B3Bx")
# acquire lock, release lock, depth; the byte offset of each buffer
_OPERAND = struct.Struct(f"<3Bx{MAX_DEPTH}H")
_BLOCK = struct.Struct(f"<{BLOCK_BYTES // WORD}I")


class CoreOperand(NamedTuple):
    """The core takes the buffers in turn: it acquires one lock, works, and releases the other."""

    acquire: int
    release: int
    addresses: tuple[int, ...]


NO_BUFFERS = CoreOperand(0, 0, ())


@dataclass(frozen=True)
class CoreParameters:
    """For ever: take C and zero it; `trips` times take A and B and accumulate; release C.

    A tile is cut into blocks, each row-major, which lie column by column or row by row. A
    transposed operand is the same, made from the transposed tile.
    """

    tile: tuple[int, int, int]
    block: tuple[int, int, int]
    dtype: DType
    out_dtype: DType
    kernel: Kernel
    trips: int
    a: CoreOperand = NO_BUFFERS
    b: CoreOperand = NO_BUFFERS
    c: CoreOperand = NO_BUFFERS
    repeats: int = 1
    blocks_by_column: bool = True
    a_transposed: bool = False
    b_transposed: bool = False

    @property
    def operands(self) -> tuple[CoreOperand, CoreOperand, CoreOperand]:
        return self.a, self.b, self.c

    @property
    def operand_bytes(self) -> tuple[int, int, int]:
        m, n, k = self.tile
        return m * k * self.dtype.bytes, k * n * self.dtype.bytes, m * n * self.out_dtype.bytes


def encode(core: CoreParameters) -> tuple[int, ...]:
    data = _HEADER.pack(
        *(MAGIC, core.trips, core.repeats, *core.tile, *core.block),
        *(list(DType).index(core.dtype), list(DType).index(core.out_dtype)),
        list(Kernel).index(core.kernel),
        *(core.blocks_by_column, core.a_transposed, core.b_transposed),
    )
    for acquire, release, addresses in core.operands:
        unused = (0,) * (MAX_DEPTH - len(addresses))
        data += _OPERAND.pack(acquire, release, len(addresses), *addresses, *unused)
    return _BLOCK.unpack(data.ljust(BLOCK_BYTES, b"\0"))


def decode(words: tuple[int, ...]) -> CoreParameters:
    if WORD * len(words) != BLOCK_BYTES:
        raise FormatError(f"a parameter block has {BLOCK_BYTES} bytes, not {WORD * len(words)}")
    data = _BLOCK.pack(*words)
    magic, trips, repeats, m, n, k, m0, n0, k0, *rest = _HEADER.unpack_from(data)
    dtype, out_dtype, kernel, by_column, a_transposed, b_transposed = rest
    if magic != MAGIC:
        raise FormatError("there is no parameter block")
    if max(dtype, out_dtype) >= len(DType) or kernel >= len(Kernel):
        raise FormatError("the parameter block names an unknown type or kernel")
    if 0 in (trips, m, n, k, m0, n0, k0) or m % m0 or n % n0 or k % k0:
        raise FormatError("the parameter block's tile is empty or is not made of whole blocks")
    a, b, c = (_decode_operand(data, _HEADER.size + i * _OPERAND.size) for i in range(3))
    return CoreParameters(
        tile=(m, n, k),
        block=(m0, n0, k0),
        dtype=list(DType)[dtype],
        out_dtype=list(DType)[out_dtype],
        kernel=list(Kernel)[kernel],
        trips=trips,
        a=a,
        b=b,
        c=c,
        repeats=repeats,
        blocks_by_column=bool(by_column),
        a_transposed=bool(a_transposed),
        b_transposed=bool(b_transposed),
    )


def _decode_operand(data: bytes, offset: int) -> CoreOperand:
    acquire, release, depth, *addresses = _OPERAND.unpack_from(data, offset)
    if not 1 <= depth <= MAX_DEPTH:
        raise FormatError(f"the parameter block gives an operand {depth} buffers")
    return CoreOperand(acquire, release, tuple(addresses[:depth]))
