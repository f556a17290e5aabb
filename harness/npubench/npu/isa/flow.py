"""The bundles that a program can reach. Gaps between functions may hold junk, so no sweep does."""

from collections import defaultdict
from typing import NamedTuple

from npubench.npu.isa.bundles import FULL_BYTES, Bundle, DecodeError, InstructionSet
from npubench.npu.isa.forms import Flow, Instruction

DELAY_SLOTS = 5  # bundles that are issued after any jump, taken or not


class Reached(NamedTuple):
    bundles: dict[int, Bundle]  # by address, in order
    refused: dict[int, DecodeError]  # where a path ends because nothing decodes
    targets: set[int]  # of jumps and calls, and the first and last bundles of hardware loops
    references: set[tuple[int, str]]  # address and slot of each immediate that is such a target
    unresolved: set[int]  # jumps through a register that no constant is moved into


def reach(isa: InstructionSet, code: bytes, entry: int = 0) -> Reached:
    """A jump through a pointer is taken to go to any aligned code address that is moved into it."""
    bundles: dict[int, Bundle] = {}
    refused: dict[int, DecodeError] = {}
    walked: set[int] = set()
    starts = {entry}
    references: dict[tuple[int, str], int] = {}
    unresolved: set[int] = set()
    while starts:
        for start in starts:
            _walk(isa, code, start, bundles, refused)
        walked |= starts
        references, unresolved = _references(bundles, len(code))
        starts = set(references.values()) - walked
    in_order = dict(sorted(bundles.items()))
    return Reached(in_order, refused, set(references.values()), set(references), unresolved)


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
            elif (constant := _code_address(each, code_bytes)) is not None:
                constants[str(each["dst"])][place] = constant
    for register in ("ls", "le", *indirect.values()):
        references.update(constants[register])
    return references, {address for address, via in indirect.items() if not constants[via]}


def _code_address(instruction: Instruction, code_bytes: int) -> int | None:
    """What a move of a constant gives its register, if a bundle can be jumped to there."""
    constant = instruction.values.get("src")
    is_address = isinstance(constant, int) and constant in range(FULL_BYTES, code_bytes, FULL_BYTES)
    return int(instruction["src"]) if is_address else None
