"""`auto` chooses a side for each transfer, and yields to a fixed side with less control code."""

from dataclasses import replace

from npubench.compiler.configuration import CoreSource
from npubench.compiler.errors import IllegalError
from npubench.compiler.lowering import Placed, Written, place_first_plan, write_control
from npubench.compiler.options import Options, Side
from npubench.compiler.program import Program, walk
from npubench.workloads.operations import Operation

_SIDES: tuple[Side, ...] = ("auto", "target", "source")  # the first wins a tie


def shortest(operation: Operation, asked: Options, code: CoreSource | None) -> Written:
    """Where no key is `auto` there is only one candidate."""
    candidates: list[Placed] = []
    refusals = []

    def find_twin(transposed: Program) -> Placed | None:
        """Candidates differ in their sides alone, which the first pass settles."""
        return next(
            (c for c in candidates if _shim_work(c.stages[1][1]) == _shim_work(transposed)), None
        )

    for options in dict.fromkeys(with_side(asked, asked, side) for side in _SIDES):
        try:
            candidates.append(place_first_plan(operation, options, code, find_twin))
        except IllegalError as refusal:
            refusals.append(refusal)
    written: list[Written] = []
    for placed in sorted(candidates, key=lambda placed: placed.least_bytes):
        if not any(_cannot_beat(placed, rival) for rival in written):
            try:
                written.append(write_control(placed))
            except IllegalError as refusal:
                refusals.insert(0, refusal)
    if not written:
        raise refusals[0]
    return min(written, key=lambda rival: len(rival.insts))


def with_side(options: Options, asked: Options, side: Side) -> Options:
    """Sets `side` for the transposition keys that were asked for as `auto`."""
    pack, unpack = asked.pack_transpose, asked.unpack_transpose
    return replace(
        options,
        pack_transpose=side if pack == "auto" else pack,
        unpack_transpose=side if unpack == "auto" else unpack,
    )


def _cannot_beat(placed: Placed, rival: Written) -> bool:
    same = _shim_work(rival.placed.program) == _shim_work(placed.program)
    return same or len(rival.insts) <= placed.least_bytes


def _shim_work(program: Program) -> object:
    """All that the control code follows from."""
    return program.buffers, [
        (transfer, [(loop.variable, loop.values) for loop in loops])
        for transfer, loops in walk(program.body)
        if not transfer.circular
    ]
