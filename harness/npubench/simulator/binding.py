"""Gives a behaviour to another compiler's core, from its BDs and what the user says it computes.

A core does the mirror image of its DMA: it acquires the lock that a BD releases, and releases the
lock that the BD acquires.
"""

from dataclasses import dataclass, replace
from operator import mod

from npubench.npu.channels import Channel, Direction
from npubench.npu.device import WORD, Tile
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.npu.parameters import MAX_DEPTH, CoreOperand
from npubench.simulator.behaviours import Behaviour, CopyCore, MatmulCore
from npubench.simulator.engine.state import lock_of, memory_start
from npubench.simulator.errors import SimulationError, UnboundError
from npubench.simulator.interpreter import Interpreter

_CHANNELS = {"A": (Direction.S2MM, 0), "B": (Direction.S2MM, 1), "C": (Direction.MM2S, 0)}


@dataclass(frozen=True)
class MatmulBinding:
    k: int
    dtype: DType
    out_dtype: DType
    kernel: Kernel
    tile: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    blocks_by_column: bool = False
    a_transposed: bool = False
    b_transposed: bool = False


@dataclass(frozen=True)
class CopyBinding:
    """Each core passes what arrives on S2MM 0 to MM2S 0."""


Binding = MatmulBinding | CopyBinding


def bind(loaded: Interpreter, tile: Tile, binding: Binding | None) -> Behaviour:
    if binding is None:
        raise UnboundError(f"{tile}: nothing says what the core computes")
    if isinstance(binding, MatmulBinding):
        return _bind_matmul(loaded, tile, binding)
    (source, size), (target, output_size) = (_operand(loaded, tile, name) for name in "AC")
    if size != output_size:
        raise UnboundError(
            f"{tile}: the core takes {size} bytes and gives {output_size}, so it is no copy"
        )
    return CopyCore(source, target, size)


def as_described(core: MatmulCore, tile: Tile, binding: Binding | None) -> MatmulCore:
    """A core with a parameter block needs no keys, but wrong ones must not pass as right."""
    if not isinstance(binding, MatmulBinding):
        return core
    block = binding.block or core.block
    if binding.tile not in (None, core.tile) or any(map(mod, core.tile, block)):
        own_tile, own_block = ("x".join(map(str, shape)) for shape in (core.tile, core.block))
        raise SimulationError(
            f"{tile}: the keys contradict the core's own tile {own_tile} and block {own_block}"
        )
    return replace(core, block=block)


def _bind_matmul(loaded: Interpreter, tile: Tile, binding: MatmulBinding) -> MatmulCore:
    operands, sizes = zip(*(_operand(loaded, tile, name) for name in "ABC"), strict=True)
    if binding.tile is None or binding.block is None:
        raise UnboundError(
            f"{tile}: give the keys tile and block, since the core's BDs say only that A, B and C "
            f"have {sizes[0]}, {sizes[1]} and {sizes[2]} bytes"
        )
    if min(*binding.tile, *binding.block) < 1 or any(map(mod, binding.tile, binding.block)):
        raise SimulationError(f"{tile}: the key tile is not made of whole blocks")
    core = MatmulCore(
        tile=binding.tile,
        block=binding.block,
        dtype=binding.dtype,
        out_dtype=binding.out_dtype,
        kernel=binding.kernel,
        trips=-(-binding.k // binding.tile[2]),
        a=operands[0],
        b=operands[1],
        c=operands[2],
        blocks_by_column=binding.blocks_by_column,
        a_transposed=binding.a_transposed,
        b_transposed=binding.b_transposed,
    )
    for name, moved, expected in zip("ABC", sizes, core.operand_bytes, strict=True):
        if moved != expected:
            raise SimulationError(
                f"{tile}: the BDs of {name} move {moved} bytes, and the keys tile, dtype and "
                f"out_dtype make it {expected}"
            )
    return core


def _operand(loaded: Interpreter, tile: Tile, name: str) -> tuple[CoreOperand, int]:
    """The buffers and locks behind one channel, and the size of a buffer in bytes."""
    channel = Channel(tile, *_CHANNELS[name])
    if channel not in loaded.rings:
        if not any(other.tile == tile for other in loaded.pushes):
            raise UnboundError(f"{tile}: the core is enabled, but the CDO gives its DMA no BDs")
        raise UnboundError(
            f"{channel} has no ring of BDs, so nothing shows that operand's buffers: the core may "
            f"pass it through memory shared with a neighbour, or compute something else"
        )
    ring = [loaded.configuration.descriptor_rows[index] for index in loaded.rings[channel]]
    protocols = {(d.length, d.acquire, d.acquire_value, d.release, d.release_value) for d in ring}
    (words, acquired, taken, released, given), *others = protocols
    addresses = tuple((d.address - memory_start(tile)) * WORD for d in ring)
    if others or (taken, given) != (-1, 1) or len(ring) > MAX_DEPTH:
        raise UnboundError(
            f"{channel}: its BDs are not one for each buffer, each taking and giving one lock"
        )
    if any(d.iteration_wrap > 1 for d in ring):
        raise UnboundError(f"{channel}: its BDs iterate, which hides the core's buffers")
    return CoreOperand(lock_of(released)[1], lock_of(acquired)[1], addresses), words * WORD
