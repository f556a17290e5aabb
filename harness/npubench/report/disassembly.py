"""The operations of a control stream or a CDO, as lines that name tile, register and fields."""

import hashlib
import struct
from collections.abc import Iterator

from npubench.npu import bd, channels, core, locks, parameters, switch, txn
from npubench.npu.access import BlockWrite, MaskPoll, MaskWrite, Write
from npubench.npu.bd import DIMENSIONS, OWN_WINDOW, Bd
from npubench.npu.channels import Direction
from npubench.npu.device import RESOURCES, ROWS, WORD, Kind, Tile
from npubench.npu.errors import FormatError
from npubench.npu.fields import Register
from npubench.npu.registers import Location, Role, locate
from npubench.text import spell_shape

_WHOLE_WORD = 0xFFFFFFFF
_SHOWN_WORDS = 8  # longer data is summarised by a hash, which still shows in a diff
_PARAMETER_WORDS = parameters.BLOCK_BYTES // WORD
_WINDOWS = {-1: "west ", 0: "", 1: "east "}
# Fields that `_describe_bd` lists by name, because no phrase of it covers them.
_PLAIN_FIELDS = (
    *("packet_enable", "packet_id", "packet_type", "out_of_order_id", "suppress_tlast"),
    *("compression", "cache", "qos", "smid", "secure"),
)


def disassemble(op: txn.Instruction) -> list[str]:
    """One line, or for a block write one for each thing that it sets."""
    if isinstance(op, txn.Other):
        return [_other(op)]
    if isinstance(op, txn.Wait):
        return [_line("wait", op.channel.tile, _wait(op))]
    at = locate(op.address)
    match op:
        case txn.Patch():
            is_address = (at.role, at.part) == (Role.BD, bd.ADDRESS_WORD)
            target = f"BD {at.number}" if is_address else _name(at)
            return [_line("patch", at.tile, f"{target}: argument {op.argument} + {op.offset:#x}")]
        case Write():
            verb = "push" if at.role is Role.QUEUE else "write"
            return [_line(verb, at.tile, _write(at, op.value))]
        case MaskWrite():
            return [_line("mask", at.tile, f"{_name(at)}: {_bits(at, op.value, op.mask)}")]
        case MaskPoll():
            return [_line("poll", at.tile, f"{_name(at)} until {_bits(at, op.value, op.mask)}")]
        case BlockWrite():
            return [_line("block", at.tile, text) for text in _block(op)]


def _line(verb: str, tile: Tile, text: str) -> str:
    kind = tile.kind if tile.row < ROWS else "?"
    return f"{verb:<5} {kind:<4} ({tile.col},{tile.row})  {text}"


def _other(op: txn.Other) -> str:
    operands = (op.words[0] >> 8, *op.words[1:])
    number = f" {op.words[0] & 0xFF:#x}:" if op.opcode is txn.Opcode.CUSTOM else ""
    return f"{op.opcode.name.lower()}{number} {_data(operands) if any(operands) else ''}".rstrip()


def _wait(op: txn.Wait) -> str:
    tile, direction, number = op.channel
    text = f"{direction.name} {number}: token"
    if (op.cols, op.rows) != (1, 1):
        text += f" from each tile up to ({tile.col + op.cols - 1},{tile.row + op.rows - 1})"
    return text


def _name(at: Location) -> str:
    match at.role:
        case Role.MEMORY | Role.PROGRAM:
            return f"{at.role.name.lower()} {at.number * WORD:#x}"
        case Role.BD:
            return f"BD {at.number} word {at.part}"
        case Role.CHANNEL_CONTROL:
            return f"{Direction(at.part).name} {at.number} control"
        case Role.QUEUE:
            return f"{Direction(at.part).name} {at.number}"
        case Role.PAD_VALUE:
            return f"MM2S {at.number} padding value"
        case Role.LOCK:
            return f"lock {at.number}"
        case Role.MASTER:
            return f"master {switch.MASTERS[at.tile.kind][at.number]}"
        case Role.SLAVE:
            return f"slave {switch.SLAVES[at.tile.kind][at.number]}"
        case Role.SLOT:
            return f"slave {switch.SLAVES[at.tile.kind][at.number]} slot {at.part}"
        case Role.SHIM_MUX:
            return f"{Direction(at.part).name} mux"
        case Role.CORE_CONTROL:
            return "core control"
        case Role.CASCADE:
            return "cascade"
        case Role.OBSERVER | Role.UNKNOWN:
            return _status_name(at) or f"register {at.number:#07x}"


def _status_name(at: Location) -> str | None:
    """Status registers are only polled, so the map of writable registers lacks them."""
    for direction in Direction if at.tile.row < ROWS else ():
        for number in range(RESOURCES[at.tile.kind].channels):
            if at.number == channels.STATUS_BASE[at.tile.kind][direction] + WORD * number:
                return f"{direction.name} {number} status"
    return None


def _layout(at: Location, value: int) -> Register | None:
    match at.role:
        case Role.BD:
            fields = bd.LAYOUTS[at.tile.kind].fields.items()
            return Register(**{name: field for name, field in fields if field.word == at.part})
        case Role.CHANNEL_CONTROL:
            return channels.CONTROL[at.tile.kind]
        case Role.QUEUE:
            return channels.QUEUE[at.tile.kind]
        case Role.LOCK:
            return Register(value=locks.VALUE)
        case Role.MASTER:
            return switch.PACKET_MASTER if value & switch.MASTER["packet"].mask else switch.MASTER
        case Role.SLAVE:
            return switch.SLAVE
        case Role.SLOT:
            return switch.SLOT
        case Role.SHIM_MUX:
            ports = switch.MUX_FIELDS[Direction(at.part)].items()
            return Register(**{f"south{port}": field for port, field in ports})
        case Role.CORE_CONTROL:
            return core.CONTROL
        case Role.CASCADE:
            return core.CASCADE
    return None


def _bits(at: Location, value: int, mask: int) -> str:
    """The fields under the mask. Bits that no field explains are shown raw, never dropped."""
    raw = f"{value:#010x}" + (f" mask {mask:#010x}" if mask != _WHOLE_WORD else "")
    layout = _layout(at, value)
    if layout is None:
        return raw
    fields = {name: field for name, field in layout.fields.items() if field.mask & mask}
    known = sum(field.mask for field in fields.values())
    shown = [
        f"{name}={field.decode(value)}"
        for name, field in fields.items()
        if value & field.mask or mask != _WHOLE_WORD or len(fields) == 1
    ]
    if value & ~known or not fields:
        shown.append(f"({raw})" if shown else raw)
    elif mask not in (known, _WHOLE_WORD):
        shown.append(f"(mask {mask:#x})")
    return " ".join(shown) or "0"


def _write(at: Location, value: int) -> str:
    if at.role is Role.QUEUE:
        task = channels.QUEUE[at.tile.kind].decode(value)
        runs = f"{task['runs']} run{'s' * (task['runs'] > 1)}"
        return f"{_name(at)}: BD {task['bd']}, {runs}{', token' * task['token']}"
    if at.role is Role.MASTER:
        master, slaves = switch.MASTER.decode(value), switch.SLAVES[at.tile.kind]
        if master["enable"] and not master["packet"] and master["slave"] < len(slaves):
            return f"route {slaves[master['slave']]} -> {switch.MASTERS[at.tile.kind][at.number]}"
    return f"{_name(at)}: {_bits(at, value, _WHOLE_WORD)}"


def _block(op: BlockWrite) -> Iterator[str]:
    if not op.data:
        yield f"{_name(locate(op.address))}: no words"
    word = 0
    while word < len(op.data):
        at, rest = locate(op.address + WORD * word), op.data[word:]
        if at.role is Role.BD and at.part == 0 and len(rest) >= bd.LAYOUTS[at.tile.kind].words:
            descriptor = bd.decode(at.tile.kind, rest[: bd.LAYOUTS[at.tile.kind].words])
            yield f"BD {at.number}: {_describe_bd(at.tile.kind, descriptor)}"
            word += bd.PITCH // WORD
        elif _is_parameter_block(at, rest):
            yield from _parameters(rest[:_PARAMETER_WORDS])
            word += _PARAMETER_WORDS
        elif at.role in (Role.MEMORY, Role.PROGRAM, Role.OBSERVER, Role.UNKNOWN):
            yield f"{_name(at)}: {_data(rest)}"
            return
        else:
            yield _write(at, rest[0])
            word += 1


def _is_parameter_block(at: Location, words: tuple[int, ...]) -> bool:
    starts_memory = (at.role, at.number) == (Role.MEMORY, 0)
    return starts_memory and words[0] == parameters.MAGIC and len(words) >= _PARAMETER_WORDS


def _parameters(words: tuple[int, ...]) -> list[str]:
    try:
        given = parameters.decode(words)
    except FormatError as error:
        return [f"memory 0x0: {_data(words)} ({error})"]
    tile, block = spell_shape(given.tile), spell_shape(given.block)
    order = "column" if given.blocks_by_column else "row"
    lines = [
        f"parameters: {given.kernel} kernel, {given.dtype} -> {given.out_dtype}, tile {tile}, "
        f"blocks {block} by {order}, trips {given.trips}, repeats {given.repeats}"
    ]
    transposed = given.a_transposed, given.b_transposed, False
    for name, operand, flipped in zip("ABC", given.operands, transposed, strict=True):
        lines.append(
            f"operand {name}{' (transposed)' * flipped}: "
            f"buffers at {' '.join(map(hex, operand.addresses))}, "
            f"acquire lock {operand.acquire}, release lock {operand.release}"
        )
    return lines


def _data(words: tuple[int, ...]) -> str:
    if len(words) <= _SHOWN_WORDS:
        return " ".join(map(hex, words))
    if not any(words):
        return f"{WORD * len(words)} bytes of zeros"
    digest = hashlib.sha256(struct.pack(f"<{len(words)}I", *words)).hexdigest()
    return f"{WORD * len(words)} bytes, sha256 {digest[:12]}"


def _describe_bd(kind: Kind, fields: Bd) -> str:
    """Sizes and strides are in 32-bit words, outermost first. Addresses are in bytes."""
    parts = [f"{_pattern(kind, fields)} at {_address(kind, fields)}"]
    if fields.iteration_wrap > 1 or fields.iteration_current:
        start = f" from {fields.iteration_current}" if fields.iteration_current else ""
        parts.append(f"iterate {fields.iteration_wrap} by {fields.iteration_step}{start}")
    if fields.acquire_enable:
        test = (
            f">= {-fields.acquire_value}"
            if fields.acquire_value < 0
            else f"== {fields.acquire_value}"
        )
        parts.append(f"acquire {_lock(kind, fields.acquire_id)} {test}")
    if fields.release_value:
        parts.append(f"release {_lock(kind, fields.release_id)} {fields.release_value:+}")
    if fields.use_next:
        parts.append(f"next BD {fields.next_bd}")
    if kind is Kind.SHIM:
        parts.append(f"burst {64 << fields.burst} B")
    parts += (f"{name}={value}" for name, value in fields.changed_fields() if name in _PLAIN_FIELDS)
    if not fields.valid:
        parts.append("NOT VALID")
    return ", ".join(parts)


def _pattern(kind: Kind, fields: Bd) -> str:
    """The outermost size is not stored: it is what the length leaves."""
    sizes, covered = [], 1
    for wrap, (before, after) in zip(
        fields.wraps[: DIMENSIONS[kind] - 1], fields.padding, strict=False
    ):
        if not wrap:
            break
        sizes.append(f"{before}+{wrap}+{after}" if before or after else str(wrap))
        covered *= before + wrap + after
    outermost = -(-fields.length // covered)
    if outermost != 1 or not sizes:
        sizes.append(str(outermost))
    strides = list(fields.steps[: len(sizes)])
    cut = f" cut to {fields.length} words" if fields.length % covered else ""
    return f"[{', '.join(reversed(sizes))}] {strides[::-1]}{cut}"


def _window(kind: Kind, value: int, size: int) -> tuple[str, int]:
    """A memory tile's BD also reaches its neighbours' memory and locks."""
    window, local = divmod(value, size)
    side = _WINDOWS.get(window - OWN_WINDOW[kind])
    return ("out-of-range ", value) if side is None else (side, local)


def _address(kind: Kind, fields: Bd) -> str:
    if kind is Kind.SHIM:
        return hex((fields.address_high << 32) + fields.address * WORD)
    side, offset = _window(kind, fields.address * WORD, RESOURCES[kind].memory_bytes)
    return f"{side}{offset:#x}"


def _lock(kind: Kind, lock_id: int) -> str:
    side, number = _window(kind, lock_id, RESOURCES[kind].locks)
    return f"{side}lock {number}"
