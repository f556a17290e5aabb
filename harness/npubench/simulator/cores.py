"""Finds the cores that a configuration starts, and what each computes."""

from npubench.npu import core, parameters
from npubench.npu.channels import Channel
from npubench.npu.device import FIRST_CORE_ROW, L1_BYTES, RESOURCES, ROWS, WORD, Kind, Tile
from npubench.npu.errors import FormatError
from npubench.npu.parameters import RESERVED_BYTES, CoreParameters
from npubench.simulator.engine.state import channel_of, memory_start
from npubench.simulator.errors import SimulationError, UnmodelledError
from npubench.simulator.interpreter import Interpreter


def find_cores(loaded: Interpreter) -> dict[Tile, CoreParameters]:
    cores = {}
    for col in range(loaded.columns):
        for tile in (Tile(col, row) for row in range(FIRST_CORE_ROW, ROWS)):
            control = core.CONTROL.decode(
                loaded.registers.get(tile.address(core.CONTROL_OFFSET), core.CONTROL_AT_POWER_UP)
            )
            start = memory_start(tile)
            block = tuple(
                loaded.memory.get(start + word, 0) for word in range(parameters.BLOCK_BYTES // WORD)
            )
            if control["enable"] or block[0] == parameters.MAGIC:
                if control["reset"] or not control["enable"]:
                    state = "left in reset" if control["reset"] else "never enabled"
                    raise SimulationError(f"{tile}: the core is {state}")
                cores[tile] = _from_block(tile, block)
    for descriptor in loaded.configuration.descriptor_rows:
        channel: Channel = channel_of(descriptor.channel)
        if channel.tile in cores:
            address = (descriptor.address - memory_start(channel.tile)) * WORD
            _check_buffer(f"{channel}, BD {descriptor.bd}", address, WORD)
    return cores


def _from_block(tile: Tile, block: tuple[int, ...]) -> CoreParameters:
    if block[0] != parameters.MAGIC:
        raise UnmodelledError(f"{tile}: the core has no parameter block to say what it computes")
    try:
        found = parameters.decode(block)
    except FormatError as error:
        raise SimulationError(f"{tile}: {error}") from None
    if found.dtype.is_float != found.out_dtype.is_float:
        raise SimulationError(f"{tile}: no core multiplies {found.dtype} into {found.out_dtype}")
    if found.kernel.is_block_float and not (found.dtype.is_float and found.tile[2] % 8 == 0):
        raise SimulationError(f"{tile}: kernel {found.kernel} cannot take these tiles")
    for name, operand, size in zip("ABC", found.operands, found.operand_bytes, strict=True):
        if max(operand.acquire, operand.release) >= RESOURCES[Kind.CORE].locks:
            raise SimulationError(f"{tile}: a lock of the core's operand {name} is out of range")
        for address in operand.addresses:
            _check_buffer(f"{tile}, operand {name} of the core", address, size)
    return found


def _check_buffer(where: str, address: int, size: int) -> None:
    if address < RESERVED_BYTES:
        what = "parameter block" if address < parameters.BLOCK_BYTES else "stack"
        raise SimulationError(f"{where}: the buffer at {address:#x} lies over the {what}")
    if address + size > L1_BYTES or address % WORD or size % WORD:
        raise SimulationError(
            f"{where}: {size} bytes at {address:#x} are out of bounds, or are not whole words"
        )
