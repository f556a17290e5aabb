"""Finds the cores that a design starts, and what each is said to compute.

Our own cores say it in a parameter block. For another compiler's, a *binding* is the user's word.
It tells a matmul's types for sampling, and all that a core does if its code cannot be run. The
buffers and locks are read from the BDs, since a core mirrors its DMA: it acquires the lock that a
BD releases, and releases the lock that the BD acquires.
"""

from dataclasses import dataclass, replace
from operator import mod

from npubench.npu import cdo, parameters, pdi, txn
from npubench.npu import xclbin as container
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
from npubench.simulator.load.programs import program_of, traits_of
from npubench.simulator.load.register_file import RegisterFile
from npubench.text import spell_shape

Operands = tuple[CoreOperand, CoreOperand, CoreOperand]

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
        operands, sizes = matmul_operands(loaded, tile)
        if self.tile is None or self.block is None:
            raise UnboundError(
                f"{tile}: give the keys tile and block, since the core's BDs say only that "
                f"A, B and C have {sizes[0]}, {sizes[1]} and {sizes[2]} bytes"
            )
        if min(*self.tile, *self.block) < 1 or any(map(mod, self.tile, self.block)):
            raise SimulationError(f"{tile}: the key tile is not made of whole blocks")
        core = self.core(self.tile, self.block, operands)
        for name, moved, expected in zip("ABC", sizes, core.operand_bytes, strict=True):
            if moved != expected:
                raise SimulationError(
                    f"{tile}: the BDs of {name} move {moved} bytes, and the keys tile, dtype and "
                    f"out_dtype make it {expected}"
                )
        return core.checked(tile)

    def core(
        self, tile: tuple[int, int, int], block: tuple[int, int, int], operands: Operands
    ) -> MatmulCore:
        return MatmulCore(
            tile=tile,
            block=block,
            dtype=self.dtype,
            out_dtype=self.out_dtype,
            kernel=self.kernel,
            trips=-(-self.k // tile[2]),
            a=operands[0],
            b=operands[1],
            c=operands[2],
            blocks_by_column=self.blocks_by_column,
            a_transposed=self.a_transposed,
            b_transposed=self.b_transposed,
        )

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


def started_cores(loaded: RegisterFile) -> list[Tile]:
    device, started = loaded.device, []
    rows = range(FIRST_CORE_ROW, device.rows)
    for tile in (Tile(col, row) for col in range(device.columns) for row in rows):
        control = CONTROL.decode(
            loaded.registers.get(tile.address(CONTROL_OFFSET), CONTROL_AT_POWER_UP)
        )
        if not has_parameter_block(loaded, tile) and not control["enable"]:
            continue
        if control["reset"] or not control["enable"]:
            state = "left in reset" if control["reset"] else "never enabled"
            raise SimulationError(f"{tile}: the core is {state}")
        started.append(tile)
    return started


def has_parameter_block(loaded: RegisterFile, tile: Tile) -> bool:
    return loaded.memory.get(memory_start(tile)) == parameters.MAGIC


def parameter_block(loaded: RegisterFile, tile: Tile) -> MatmulCore | None:
    if not has_parameter_block(loaded, tile):
        return None
    start = memory_start(tile)
    block = tuple(loaded.memory.get(start + word, 0) for word in range(BLOCK_BYTES // WORD))
    try:
        return MatmulCore(**vars(parameters.decode(block)))
    except FormatError as error:
        raise SimulationError(f"{tile}: {error}") from None


def assume_cores(loaded: RegisterFile, binding: Binding | None) -> Cores:
    """What the cores are said to do, whatever their code does."""
    cores: dict[Tile, Behaviour] = {}
    for tile in started_cores(loaded):
        if block := parameter_block(loaded, tile):
            cores[tile] = (binding.applied_to(block, tile) if binding else block).checked(tile)
        elif binding:
            cores[tile] = binding.behaviour(loaded, tile)
        else:
            raise UnboundError(f"{tile}: nothing says what the core computes")
        free = range(RESERVED_BYTES if block else 0, loaded.device.l1_bytes)
        check_operands(tile, cores[tile], free)
    for descriptor in loaded.configuration.descriptor_rows:
        channel = channel_of(descriptor.channel)
        if channel.tile in cores and has_parameter_block(loaded, channel.tile):
            address = (descriptor.address - memory_start(channel.tile)) * WORD
            free = range(RESERVED_BYTES, loaded.device.l1_bytes)
            _check_buffer(f"{channel}, BD {descriptor.bd}", address, WORD, free)
    return cores


def uses_block_float(xclbin: bytes, insts: bytes) -> bool | None:
    """Whether any core multiplies in block floating point. None if their code does not say."""
    device = txn.decode_header(insts).device
    try:
        partition = container.decode(xclbin)
        loaded = RegisterFile(device, partition.columns, cdo.decode(pdi.unwrap(partition.pdi)))
        codes = {loaded.program(tile) for tile in started_cores(loaded)} - {b""}
    except (FormatError, SimulationError):
        return None
    answers = {traits_of(program_of(device, code)).block_float for code in codes}
    return True in answers or (False if answers == {False} else None)


def matmul_operands(loaded: RegisterFile, tile: Tile) -> tuple[Operands, tuple[int, int, int]]:
    """A, B and C as the BDs show them, and the bytes of a buffer of each."""
    (a, a_size), (b, b_size), (c, c_size) = (_operand(loaded, tile, name) for name in "ABC")
    return (a, b, c), (a_size, b_size, c_size)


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


def check_operands(tile: Tile, core: Behaviour, free: range) -> None:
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
