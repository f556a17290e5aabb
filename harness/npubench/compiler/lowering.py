"""The table of tilings, the list of passes, and the steps that run them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from npubench.compiler.configuration import CoreSource, Placement, place
from npubench.compiler.control import control_stream
from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.tiling import tile_matmul
from npubench.compiler.memory import allocate
from npubench.compiler.options import Options
from npubench.compiler.pack.tiling import tile_pack
from npubench.compiler.passes.canonicalize import canonicalize
from npubench.compiler.passes.chain_bds import chain_bds
from npubench.compiler.passes.circular import hoist_circular
from npubench.compiler.passes.fold_waits import fold_waits
from npubench.compiler.passes.l2_layout import lay_out_l2
from npubench.compiler.passes.stride_transfer import transfer_strides
from npubench.compiler.passes.subsumption import subsume
from npubench.compiler.passes.transposition import transpose
from npubench.compiler.program import Program, Tiled
from npubench.compiler.schedule import Schedule, check_control_size, least_control_bytes, schedule
from npubench.compiler.transfer import tile_transfer
from npubench.compiler.verify import verify
from npubench.npu.device import DEVICES
from npubench.workloads.operations import Operation

Stages = tuple[tuple[str, Program | Schedule], ...]  # each step's name, and what it left
_Form = TypeVar("_Form", Program, Schedule)

# For each operation, the ways to run it that agree with the keys: one or more, best first.
TILINGS: dict[str, Callable[[Any, Options], Iterable[Tiled]]] = {
    "matmul": tile_matmul,
    "pack": tile_pack,
    "unpack": partial(tile_pack, unpacks=True),
    "copy": tile_pack,
    "transfer": tile_transfer,
}


def passes(options: Options) -> Iterator[tuple[str, type, Callable[[Any], Any]]]:
    """The passes that these options switch on, in order, each with the form that it rewrites."""
    sides = options.pack_transpose, options.unpack_transpose
    yield "transposition", Program, lambda program: transpose(program, *sides)
    yield "hoist_circular", Program, hoist_circular
    yield "canonicalize", Program, canonicalize
    if options.l2_layout != "linear":
        yield "l2_layout", Program, partial(lay_out_l2, layout=options.l2_layout)
    if options.stride_transfer:
        yield "stride_transfer", Program, transfer_strides
    if options.subsumption:
        yield "subsumption", Program, subsume
    if options.chain_bds:
        yield "chain_bds", Schedule, chain_bds
    if options.fold_waits:
        yield "fold_waits", Schedule, fold_waits


class Placed(NamedTuple):
    """A plan that fits the array. Its control code is still to be written."""

    tiled: Tiled
    stages: tuple[tuple[str, Program], ...]
    placement: Placement
    least_bytes: int  # of control code

    @property
    def program(self) -> Program:
        return self.stages[-1][1]


class Written(NamedTuple):
    placed: Placed
    stages: tuple[tuple[str, Schedule], ...]
    insts: bytes


def place_first_plan(
    operation: Operation,
    asked: Options,
    code: CoreSource | None,
    find_twin: Callable[[Program], Placed | None],
) -> Placed:
    """The first plan that fits. `find_twin` may know the outcome from the first pass's result."""
    device = DEVICES[asked.device]
    refusals = []
    for tiled in TILINGS[operation.op](operation, asked):
        try:
            allocate(tiled.program, device)  # refuses it before the passes are paid for
            steps = _run_passes(tiled.program, tiled.options)
            first = next(steps)
            if twin := find_twin(first[1]):
                return twin
            stages = (("tiling", tiled.program), first, *steps)
            program = stages[-1][1]
            least_bytes = least_control_bytes(program, asked.chain_bds)
            return Placed(tiled, stages, place(program, code, device), least_bytes)
        except IllegalError as refusal:
            refusals.append(refusal)
    raise refusals[-1]  # of the most frugal plan, so it names a true limit


def write_control(placed: Placed) -> Written:
    options = placed.tiled.options
    check_control_size(placed.least_bytes)
    tasks = schedule(placed.program)
    verify(tasks, tasks, after="scheduling")
    stages = (("scheduling", tasks), *_run_passes(tasks, options))
    return Written(placed, stages, control_stream(stages[-1][1], DEVICES[options.device]))


def _run_passes(form: _Form, options: Options) -> Iterator[tuple[str, _Form]]:
    for name, takes, run_pass in passes(options):
        if takes is type(form):
            before, form = form, run_pass(form)
            verify(form, before, after=name)
            yield name, form
