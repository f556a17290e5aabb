"""Finds the cores that a configuration starts, and what each computes."""

from npubench.npu import core, parameters
from npubench.npu.device import FIRST_CORE_ROW, L1_BYTES, RESOURCES, ROWS, WORD, Kind, Tile
from npubench.npu.errors import FormatError
from npubench.npu.kernels import BFP_GROUP
from npubench.npu.parameters import RESERVED_BYTES
from npubench.simulator.behaviours import Behaviour, MatmulCore
from npubench.simulator.binding import Binding, as_described, bind
from npubench.simulator.engine.state import channel_of, memory_start
from npubench.simulator.errors import SimulationError
from npubench.simulator.interpreter import Interpreter


def find_cores(loaded: Interpreter, binding: Binding | None = None) -> dict[Tile, Behaviour]:
    """From a core's own parameter block, or else from its BDs and the `binding`."""
    cores: dict[Tile, Behaviour] = {}
    reserving = set()
    for tile in (Tile(c, r) for c in range(loaded.columns) for r in range(FIRST_CORE_ROW, ROWS)):
        control = core.CONTROL.decode(
            loaded.registers.get(tile.address(core.CONTROL_OFFSET), core.CONTROL_AT_POWER_UP)
        )
        start = memory_start(tile)
        block = tuple(
            loaded.memory.get(start + word, 0) for word in range(parameters.BLOCK_BYTES // WORD)
        )
        if block[0] == parameters.MAGIC:
            reserving.add(tile)
        elif not control["enable"]:
            continue
        if control["reset"] or not control["enable"]:
            state = "left in reset" if control["reset"] else "never enabled"
            raise SimulationError(f"{tile}: the core is {state}")
        if tile in reserving:
            cores[tile] = as_described(_from_block(tile, block), tile, binding)
        else:
            cores[tile] = bind(loaded, tile, binding)
        _check(tile, cores[tile], RESERVED_BYTES * (tile in reserving))
    for descriptor in loaded.configuration.descriptor_rows:
        channel = channel_of(descriptor.channel)
        if channel.tile in reserving:
            address = (descriptor.address - memory_start(channel.tile)) * WORD
            _check_buffer(f"{channel}, BD {descriptor.bd}", address, WORD, RESERVED_BYTES)
    return cores


def _from_block(tile: Tile, block: tuple[int, ...]) -> MatmulCore:
    try:
        return MatmulCore(**vars(parameters.decode(block)))
    except FormatError as error:
        raise SimulationError(f"{tile}: {error}") from None


def _check(tile: Tile, found: Behaviour, reserved: int) -> None:
    if isinstance(found, MatmulCore):
        if found.dtype.is_float != found.out_dtype.is_float:
            raise SimulationError(f"{tile}: no core takes {found.dtype} to {found.out_dtype}")
        if found.kernel.is_block_float and (found.tile[2] % BFP_GROUP or not found.dtype.is_float):
            raise SimulationError(f"{tile}: kernel {found.kernel} cannot take these tiles")
    for name, operand, size in zip("ABC", found.operands, found.operand_bytes, strict=True):
        if max(operand.acquire, operand.release) >= RESOURCES[Kind.CORE].locks:
            raise SimulationError(f"{tile}: a lock of the core's operand {name} is out of range")
        for address in operand.addresses:
            _check_buffer(f"{tile}, operand {name} of the core", address, size, reserved)


def _check_buffer(where: str, address: int, size: int, reserved: int) -> None:
    if address < reserved:
        what = "parameter block" if address < parameters.BLOCK_BYTES else "stack"
        raise SimulationError(f"{where}: the buffer at {address:#x} lies over the {what}")
    if address + size > L1_BYTES or address % WORD or size % WORD:
        raise SimulationError(
            f"{where}: {size} bytes at {address:#x} are out of bounds, or are not whole words"
        )
