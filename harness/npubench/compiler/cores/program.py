"""A whole core program, which takes and gives buffers for ever, and calls two functions."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import gcd

from npubench.compiler.cores.hazards import Checked, check
from npubench.compiler.cores.kernel import multiply_tile
from npubench.compiler.cores.linker import Linked, link
from npubench.compiler.cores.operations import (
    Code,
    Cursor,
    Loop,
    Operation,
    Registers,
    Run,
    op,
    set_to,
)
from npubench.compiler.cores.scheduler import Bundle, schedule
from npubench.compiler.errors import IllegalError
from npubench.npu.core import CoreProgram
from npubench.npu.device import WORD, Device
from npubench.npu.isa import AssemblyError, InstructionSet, instruction_set
from npubench.npu.parameters import NO_BUFFERS, CoreOperand, CoreParameters

# How a core sees its own tile.
_OWN_MEMORY, _OWN_LOCKS = 0x70000, 48
# Floats round to nearest even, and integers wrap. AIE2P is also told that sums have 32 bits.
_MODES = {"AIE2": {"crrnd": 12, "crsat": 0, "s0": 0}}
_MODES["AIE2P"] = {**_MODES["AIE2"], "crupsmode": 0, "crsrsmode": 0}

# The functions leave these alone.
_TRIPS, _REPEATS = "r26", "r28"
_BUFFERS = ("r29", "r30", "r31")  # the addresses of the present A, B and C
_AFTER_THE_FUNCTIONS = 2**20  # a place in the order of operations


@lru_cache(maxsize=64)  # the variants of a workload mostly share their cores
def native_program(device: Device, core: CoreParameters) -> CoreProgram:
    isa = instruction_set(device)
    tile = replace(core, a=NO_BUFFERS, b=NO_BUFFERS, c=NO_BUFFERS, trips=1, repeats=1)
    try:
        start, checked = _linked_functions(isa, tile)
        (code, _), order = link(isa, main_loop(isa, core), after=start)
    except AssemblyError as error:
        raise IllegalError(f"the core program for this tile does not fit: {error}") from None
    check(isa, code, order, checked)
    return CoreProgram(struct.unpack(f"<{len(code) // WORD}I", code), stack_bytes=0)


@lru_cache(maxsize=64)
def _linked_functions(isa: InstructionSet, tile: CoreParameters) -> tuple[Linked, Checked]:
    """They come first, so that their bytes and their check serve wherever the buffers lie."""
    return link(isa, functions(isa, tile), then="main"), {}


def functions(isa: InstructionSet, core: CoreParameters) -> list[Bundle]:
    """The start of the program, which goes on at `main`, and the two functions."""
    modes = [set_to(register, value) for register, value in _MODES[isa.name].items()]
    multiply = [Run([], label="multiply"), *multiply_tile(isa.name, core), Run([], "ret lr")]
    return schedule(isa, [Run(modes, "j #main"), *_clear(isa, core), *multiply], "tile")


def main_loop(isa: InstructionSet, core: CoreParameters) -> list[Bundle]:
    return schedule(isa, _protocol(core), "main", first_place=_AFTER_THE_FUNCTIONS)


def _protocol(core: CoreParameters) -> Code:
    a, b, c = core.operands
    first = [
        set_to(r, _OWN_MEMORY + each.addresses[0])
        for r, each in zip(_BUFFERS, core.operands, strict=True)
    ]
    call = Run([op(f"mov p{index}, {r}") for index, r in enumerate(_BUFFERS)], "jl #multiply")
    trip: Code = [
        Run(_take(a, b)),
        Loop(core.repeats, _REPEATS, [call]),
        Run([*_give(a, b), *_next_buffer(_BUFFERS[0], a), *_next_buffer(_BUFFERS[1], b)]),
    ]
    return [
        Run(first),
        Run([*_take(c), op(f"mov p0, {_BUFFERS[2]}")], "jl #clear", label="forever"),
        Loop(core.trips, _TRIPS, trip),
        Run([*_give(c), *_next_buffer(_BUFFERS[2], c)], "j #forever"),
    ]


def _take(*operands: CoreOperand) -> list[Operation]:
    return [set_to("r2", -1), *(op(f"acq #{_OWN_LOCKS + each.acquire}, r2") for each in operands)]


def _give(*operands: CoreOperand) -> list[Operation]:
    return [set_to("r2", 1), *(op(f"rel #{_OWN_LOCKS + each.release}, r2") for each in operands)]


def _next_buffer(present: str, operand: CoreOperand) -> Iterator[Operation]:
    addresses = [_OWN_MEMORY + address for address in operand.addresses]
    if len(addresses) == 2:
        yield set_to("r0", addresses[0] ^ addresses[1])
        yield op(f"xor {present}, {present}, r0")
    elif len(addresses) > 2:
        yield set_to("r0", addresses[0])
        yield op(f"mov r1, {present}")
        yield set_to(present, addresses[0])
        for following in addresses[1:]:
            yield op("eq r27, r0, r1")
            yield set_to("r0", following)
            yield op(f"sel.nez {present}, r0, {present}, r27")


def _clear(isa: InstructionSet, core: CoreParameters) -> Code:
    """Zeroes the C tile at p0."""
    size = core.operand_bytes[2]
    width = gcd(size, 64 if isa.name == "AIE2P" else 32)
    mnemonic, zeros = {64: ("vst", "x0"), 32: ("vst", "wl0"), 16: ("vst.128", "wl0")}[width]
    registers = Registers(range(0))
    (store,) = Cursor("p0", None, registers).access([mnemonic], [zeros], width, width)
    trips, rest = divmod(size // width, 8)
    return [
        Run([*registers.loading(), set_to("r0", 0), op("vbcst.32 x0, r0")], label="clear"),
        Loop(trips, "r0", [Run([store] * 8)]),
        Run([store] * rest, "ret lr"),
    ]
