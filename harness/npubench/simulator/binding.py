"""Finds the cores that a design starts, and what each computes.

Our own cores say it in a parameter block. Another compiler's need a *binding*, which is the user's
word for it. Their buffers and locks are read from the BDs, since a core mirrors its DMA: it
acquires the lock that a BD releases, and releases the lock that the BD acquires.
"""

from dataclasses import dataclass, replace
from operator import mod

from npubench.npu import parameters
from npubench.npu.channels import Channel, Direction
from npubench.npu.core import CONTROL, CONTROL_AT_POWER_UP, CONTROL_OFFSET
from npubench.npu.device import FIRST_CORE_ROW, RESOURCES, WORD, Kind, Tile
from npubench.npu.dtypes import DType
from npubench.npu.errors import FormatError
from npubench.npu.kernels import Kernel
from npubench.npu.parameters import BLOCK_BYTES, MAX_DEPTH, RESERVED_BYTES, CoreOperand
from npubench.simulator.engine.state import channel_of, lock_of, memory_start
from npubench.simulator.errors import SimulationError, UnboundError
from npubench.simulator.load.behaviours import Behaviour, CopyCore, Cores, MatmulCore
from npubench.simulator.load.register_file import RegisterFile
from npubench.text import spell_shape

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

    def behaviour(self, loaded: RegisterFile, tile: Tile) -> Behaviour:
        operands, sizes = zip(*(_operand(loaded, tile, name) for name in "ABC"), strict=True)
        if self.tile is None or self.block is None:
            raise UnboundError(
                f"{tile}: give the keys tile and block, since the core's BDs say only that "
                f"A, B and C have {sizes[0]}, {sizes[1]} and {sizes[2]} bytes"
            )
        if min(*self.tile, *self.block) < 1 or any(map(mod, self.tile, self.block)):
            raise SimulationError(f"{tile}: the key tile is not made of whole blocks")
        core = MatmulCore(
            tile=self.tile,
            block=self.block,
            dtype=self.dtype,
            out_dtype=self.out_dtype,
            kernel=self.kernel,
            trips=-(-self.k // self.tile[2]),
            a=operands[0],
            b=operands[1],
            c=operands[2],
            blocks_by_column=self.blocks_by_column,
            a_transposed=self.a_transposed,
            b_transposed=self.b_transposed,
        )
        for name, moved, expected in zip("ABC", sizes, core.operand_bytes, strict=True):
            if moved != expected:
                raise SimulationError(
                    f"{tile}: the BDs of {name} move {moved} bytes, and the keys tile, dtype and "
                    f"out_dtype make it {expected}"
                )
        return core.checked(tile)

    def applied_to(self, core: MatmulCore, tile: Tile) -> MatmulCore:
        """A core with a parameter block needs no keys, but wrong ones must not pass as right."""
        block = self.block or core.block
        if self.tile not in (None, core.tile) or any(map(mod, core.tile, block)):
            raise SimulationError(
                f"{tile}: the keys contradict the core's own tile {spell_shape(core.tile)} "
                f"and block {spell_shape(core.block)}"
            )
        return replace(core, block=block)


@dataclass(frozen=True)
class CopyBinding:
    """Each core passes what arrives on S2MM 0 to MM2S 0."""

    def behaviour(self, loaded: RegisterFile, tile: Tile) -> Behaviour:
        (source, size), (target, output_size) = (_operand(loaded, tile, name) for name in "AC")
        if size != output_size:
            raise UnboundError(
                f"{tile}: the core takes {size} bytes and gives {output_size}, so it is no copy"
            )
        return CopyCore(source, target, size)

    def applied_to(self, core: MatmulCore, tile: Tile) -> MatmulCore:
        return core


Binding = MatmulBinding | CopyBinding


def find_cores(loaded: RegisterFile, binding: Binding | None) -> Cores:
    device = loaded.device
    rows = range(FIRST_CORE_ROW, device.rows)
    cores: dict[Tile, Behaviour] = {}
    reserved: dict[Tile, int] = {}  # the bytes that a parameter block and its stack take
    for tile in (Tile(col, row) for col in range(device.columns) for row in rows):
        control = CONTROL.decode(
            loaded.registers.get(tile.address(CONTROL_OFFSET), CONTROL_AT_POWER_UP)
        )
        start = memory_start(tile)
        block = tuple(loaded.memory.get(start + word, 0) for word in range(BLOCK_BYTES // WORD))
        if block[0] != parameters.MAGIC and not control["enable"]:
            continue
        if control["reset"] or not control["enable"]:
            state = "left in reset" if control["reset"] else "never enabled"
            raise SimulationError(f"{tile}: the core is {state}")
        if block[0] == parameters.MAGIC:
            cores[tile], reserved[tile] = _from_block(tile, block, binding), RESERVED_BYTES
        elif binding:
            cores[tile] = binding.behaviour(loaded, tile)
        else:
            raise UnboundError(f"{tile}: nothing says what the core computes")
        _check_operands(tile, cores[tile], range(reserved.get(tile, 0), device.l1_bytes))
    for descriptor in loaded.configuration.descriptor_rows:
        channel = channel_of(descriptor.channel)
        if channel.tile in reserved:
            address = (descriptor.address - memory_start(channel.tile)) * WORD
            free = range(reserved[channel.tile], device.l1_bytes)
            _check_buffer(f"{channel}, BD {descriptor.bd}", address, WORD, free)
    return cores


def _from_block(tile: Tile, block: tuple[int, ...], binding: Binding | None) -> MatmulCore:
    try:
        core = MatmulCore(**vars(parameters.decode(block)))
    except FormatError as error:
        raise SimulationError(f"{tile}: {error}") from None
    return (binding.applied_to(core, tile) if binding else core).checked(tile)


def _operand(loaded: RegisterFile, tile: Tile, name: str) -> tuple[CoreOperand, int]:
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


def _check_operands(tile: Tile, core: Behaviour, free: range) -> None:
    for name, operand, size in zip("ABC", core.operands, core.operand_bytes, strict=True):
        if max(operand.acquire, operand.release) >= RESOURCES[Kind.CORE].locks:
            raise SimulationError(f"{tile}: a lock of the core's operand {name} is out of range")
        for address in operand.addresses:
            _check_buffer(f"{tile}, operand {name} of the core", address, size, free)


def _check_buffer(where: str, address: int, size: int, free: range) -> None:
    if address < free.start:
        what = "parameter block" if address < BLOCK_BYTES else "stack"
        raise SimulationError(f"{where}: the buffer at {address:#x} lies over the {what}")
    if address + size > free.stop or address % WORD or size % WORD:
        raise SimulationError(
            f"{where}: {size} bytes at {address:#x} are out of bounds, or are not whole words"
        )
