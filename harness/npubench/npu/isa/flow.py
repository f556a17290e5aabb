"""The bundles that a program can reach. Gaps between functions may hold junk, so no sweep does."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, TypeGuard

from npubench.npu.device import WORD
from npubench.npu.isa.bundles import FULL_BYTES, Bundle, DecodeError, InstructionSet
from npubench.npu.isa.forms import Flow
from npubench.npu.isa.operands import EMPTY, Value

DELAY_SLOTS = 5  # bundles that are issued after any jump, taken or not


class Reached(NamedTuple):
    bundles: dict[int, Bundle]  # by address, in order
    refused: dict[int, DecodeError]  # where a path ends because nothing decodes
    targets: set[int]  # of jumps and calls, and the first and last bundles of hardware loops
    references: dict[tuple[int, str], int]  # the target that an immediate is, by address and slot
    unresolved: set[int]  # jumps through a register that no constant is moved into


def reach(
    isa: InstructionSet, code: bytes, entry: int = 0, data: Mapping[int, int] = EMPTY
) -> Reached:
    """A jump through a pointer is taken to go to any aligned code address that is moved into it.

    If none is, it goes by a table in `data`, which holds words by the core's own addresses.
    """
    bundles: dict[int, Bundle] = {}
    refused: dict[int, DecodeError] = {}
    targets: set[int] = set()
    starts = {entry}
    while True:
        for start in sorted(starts):
            _walk(isa, code, start, bundles, refused)
        references, unresolved = _references(bundles, len(code))
        starts = set(references.values()) - targets
        if unresolved and not starts:
            starts = _table_entries(bundles, len(code), data) - targets
        if not starts:
            in_order = dict(sorted(bundles.items()))
            return Reached(in_order, refused, targets, references, unresolved)
        targets |= starts


def _walk(
    isa: InstructionSet,
    code: bytes,
    address: int,
    bundles: dict[int, Bundle],
    refused: dict[int, DecodeError],
) -> None:
    """Straight on, until the delay slots of a jump that never falls through are over."""
    remaining = None
    while remaining != 0 and (remaining or address not in bundles):
        try:
            bundle = bundles[address] = isa.decode(code, address)
        except DecodeError as error:
            refused[address] = error
            return
        if remaining:
            remaining -= 1
        elif any(each.form.flow in (Flow.JUMP, Flow.RETURN) for each in bundle.slots):
            remaining = DELAY_SLOTS
        address += bundle.size


def _references(
    bundles: dict[int, Bundle], code_bytes: int
) -> tuple[dict[tuple[int, str], int], set[int]]:
    references = {}
    constants: dict[str, dict[tuple[int, str], int]] = defaultdict(dict)
    indirect = {}
    for address, bundle in bundles.items():
        for each in bundle.slots:
            target, place = each.values.get("target"), (address, each.form.slot)
            if isinstance(target, int):
                references[place] = target
            elif target and each.form.flow is not Flow.RETURN:
                indirect[address] = target
            elif _is_code(constant := each.values.get("src"), code_bytes):
                constants[str(each["dst"])][place] = constant
    for register in ("ls", "le", *indirect.values()):
        references.update(constants[register])
    return references, {address for address, via in indirect.items() if not constants[via]}


def _table_entries(
    bundles: dict[int, Bundle], code_bytes: int, data: Mapping[int, int]
) -> set[int]:
    """A table is a run of code addresses in data memory, at an address that the code names."""
    inside = {start + byte for start, bundle in bundles.items() for byte in range(1, bundle.size)}
    entries = set()
    for bundle in bundles.values():
        for each in bundle.slots:
            address = each.values.get("src")
            while isinstance(address, int) and _is_code(data.get(address), code_bytes):
                entries.add(data[address])
                address += WORD
    return entries - inside


def _is_code(value: Value | None, code_bytes: int) -> TypeGuard[int]:
    """Compilers align whatever is jumped to."""
    return isinstance(value, int) and value in range(FULL_BYTES, code_bytes, FULL_BYTES)
