"""Gives scheduled bundles their addresses and their bytes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from npubench.compiler.cores.dependences import Choice
from npubench.compiler.cores.hazards import Order
from npubench.compiler.cores.scheduler import Bundle
from npubench.npu.isa import DELAY_SLOTS, Flow, Instruction, InstructionSet, Program, sizes_of


class Linked(NamedTuple):
    program: Program
    order: Order


_NOTHING = Linked(Program(b"", {}), Order({}, {}, {}))


def link(
    isa: InstructionSet, bundles: Sequence[Bundle], after: Linked = _NOTHING, then: str = "end"
) -> Linked:
    """Continues the program `after`. `then` labels the address at which the next can go on."""
    (code, labels), order = after
    contents = [[choice.instruction for choice, _ in bundle.issues] for bundle in bundles]
    sizes = sizes_of(isa, contents, _aligned(bundles), origin=len(code))
    *addresses, end = accumulate(sizes, initial=len(code))
    at = dict(zip(addresses, bundles, strict=True))
    labels = labels | {each.label: address for address, each in at.items() if each.label}
    labels[then] = end

    def resolved(choice: Choice) -> Instruction:
        form, values = choice.instruction.form, choice.instruction.values
        return (
            form(**{**values, "target": labels[choice.label]})
            if choice.label
            else choice.instruction
        )

    code += b"".join(
        isa.encode(isa.bundle((resolved(choice) for choice, _ in bundle.issues), size))
        for bundle, size in zip(bundles, sizes, strict=True)
    )
    places, overlapping, entries = dict(order.places), dict(order.overlapping), dict(order.entries)
    for address, bundle in at.items():
        places[address] = {choice.instruction.form.slot: place for choice, place in bundle.issues}
        if bundle.trip:
            overlapping[address] = bundle.trip
        if bundle.first_place is not None:
            entries[address] = bundle.first_place
    return Linked(Program(code, labels), Order(places, overlapping, entries))


def _aligned(bundles: Sequence[Bundle]) -> set[int]:
    """The positions of the bundles that are jumped or returned to, and of the end."""
    positions = {len(bundles)}
    for position, bundle in enumerate(bundles):
        if bundle.label:
            positions.add(position)
        if any(choice.instruction.form.flow is Flow.CALL for choice, _ in bundle.issues):
            positions.add(position + 1 + DELAY_SLOTS)
    return positions
