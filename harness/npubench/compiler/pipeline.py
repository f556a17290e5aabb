"""The compiler from end to end: plan, tile, run the passes, place, and emit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

from npubench.compiler.configuration import Placement, configure, place
from npubench.compiler.control import control_stream
from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.defaults import matmul_plans
from npubench.compiler.matmul.plan import MatmulPlan
from npubench.compiler.matmul.tiling import tile_matmul
from npubench.compiler.memory import allocate
from npubench.compiler.options import Options, Side
from npubench.compiler.pack.pieces import PackPlan, plan_pack
from npubench.compiler.pack.tiling import tile_pack
from npubench.compiler.passes.canonicalize import canonicalize
from npubench.compiler.passes.chain_bds import chain_bds
from npubench.compiler.passes.circular import hoist_circular
from npubench.compiler.passes.fold_waits import fold_waits
from npubench.compiler.passes.l2_layout import lay_out_l2
from npubench.compiler.passes.stride_transfer import transfer_strides
from npubench.compiler.passes.subsumption import subsume
from npubench.compiler.passes.transposition import transpose
from npubench.compiler.program import Program, walk
from npubench.compiler.schedule import Schedule, check_control_size, least_control_bytes, schedule
from npubench.compiler.verify import verify
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.core import CoreProgram
from npubench.npu.device import DEVICES
from npubench.npu.xclbin import Partition
from npubench.workloads.operations import Matmul, Operation, Shape
from npubench.workloads.storage import Storage

Stages = tuple[tuple[str, Program], ...]  # each pass's name, and what it left

_SWITCHES = [key.name for key in fields(Options) if key.type is bool]


@dataclass(frozen=True)
class Design:
    xclbin: bytes
    insts: bytes
    options: Options  # with every default resolved
    buffers: tuple[Storage, ...]  # the inputs, then the output
    padded_shape: Shape
    block: tuple[int, int, int] | None
    rewrites: Mapping[str, int]
    runnable: bool  # on an NPU, which needs the cores' programs
    stages: Stages


class _Placed(NamedTuple):
    """A plan that fits the array. Its control code is still to be written."""

    plan: MatmulPlan | PackPlan
    stages: Stages
    placement: Placement
    least_bytes: int  # of control code

    @property
    def program(self) -> Program:
        return self.stages[-1][1]


class _Written(NamedTuple):
    placed: _Placed
    tasks: Schedule
    insts: bytes

    def is_as_short_as(self, other: _Placed) -> bool:
        """Whether writing the other's control code is sure to be in vain."""
        same = _shim_work(self.placed.program) == _shim_work(other.program)
        return same or len(self.insts) <= other.least_bytes


def compile_design(
    operation: Operation, options: Options, program: CoreProgram | None = None
) -> Design:
    """Raises `IllegalError` if the device cannot express what the options ask for."""
    candidates: list[_Placed] = []
    refusals = []
    for variant in _variants(options):
        try:
            candidates.append(_first_that_fits(operation, variant, program, candidates))
        except IllegalError as refusal:
            refusals.append(refusal)
    written: list[_Written] = []
    for placed in sorted(candidates, key=lambda placed: placed.least_bytes):
        if not any(rival.is_as_short_as(placed) for rival in written):
            try:
                written.append(_write_control(placed))
            except IllegalError as refusal:
                refusals.insert(0, refusal)
    if not written:
        raise refusals[0]
    best = _design(min(written, key=lambda rival: len(rival.insts)))
    return replace(best, options=_with_sides(best.options, options, "auto"))


def passes(options: Options) -> Iterator[tuple[str, Callable[[Program], Program]]]:
    """The passes that these options switch on, in order."""
    sides = options.pack_transpose, options.unpack_transpose
    yield "transposition", lambda program: transpose(program, *sides)
    yield "hoist_circular", hoist_circular
    yield "canonicalize", canonicalize
    if options.l2_layout != "linear":
        yield "l2_layout", partial(lay_out_l2, layout=options.l2_layout)
    if options.stride_transfer:
        yield "stride_transfer", transfer_strides
    if options.subsumption:
        yield "subsumption", subsume


def _variants(options: Options) -> list[Options]:
    """`auto` chooses for each transfer, and yields to a fixed side that needs less control code."""
    sides: tuple[Side, ...] = ("auto", "target", "source")
    return list(dict.fromkeys(_with_sides(options, options, side) for side in sides))


def _with_sides(options: Options, asked: Options, side: Side) -> Options:
    """Sets `side` for the transposition keys that were asked for as `auto`."""
    pack, unpack = asked.pack_transpose, asked.unpack_transpose
    return replace(
        options,
        pack_transpose=side if pack == "auto" else pack,
        unpack_transpose=side if unpack == "auto" else unpack,
    )


def _first_that_fits(
    operation: Operation, options: Options, code: CoreProgram | None, rivals: Sequence[_Placed]
) -> _Placed:
    if not isinstance(operation, Matmul):
        return _place(plan_pack(operation, options), code, rivals)
    refusals = []
    for plan in matmul_plans(operation, options):
        try:
            return _place(plan, code, rivals)
        except IllegalError as refusal:
            refusals.append(refusal)
    raise refusals[-1]  # of the most frugal plan, so it names a true limit


def _place(
    plan: MatmulPlan | PackPlan, code: CoreProgram | None, rivals: Sequence[_Placed]
) -> _Placed:
    """Gives a rival instead as soon as the two are sure to have the same control code."""
    options = plan.options
    program = tile_matmul(plan) if isinstance(plan, MatmulPlan) else tile_pack(plan)
    allocate(program)  # refuses a plan that is too large before the passes are paid for
    stages = [("tiling", program)]
    for name, run_pass in passes(options):
        program = run_pass(program)
        for rival in rivals:
            if _shim_work(rival.stages[len(stages)][1]) == _shim_work(program):
                return rival
        rivals = ()  # they differ in their sides alone, which the first pass settles
        verify(program, after=name)
        stages.append((name, program))
    placement = place(program, code)
    return _Placed(plan, tuple(stages), placement, least_control_bytes(program, options.chain_bds))


def _shim_work(program: Program) -> object:
    """All that the control code follows from."""
    return program.buffers, [
        (transfer, [(loop.variable, loop.values) for loop in loops])
        for transfer, loops in walk(program.body)
        if not transfer.circular
    ]


def _write_control(placed: _Placed) -> _Written:
    options = placed.plan.options
    check_control_size(placed.least_bytes)
    tasks = schedule(placed.program)
    if options.chain_bds:
        tasks = chain_bds(tasks)
    if options.fold_waits:
        tasks = fold_waits(tasks)
    return _Written(placed, tasks, control_stream(tasks, DEVICES[options.device]))


def _design(written: _Written) -> Design:
    placed, tasks, insts = written
    plan, options = placed.plan, placed.plan.options
    device = DEVICES[options.device]
    image = pdi.wrap(cdo.encode(configure(placed.program, placed.placement, device)))
    return Design(
        xclbin=xclbin.encode(Partition(image, device.columns, (device.first_column,))),
        insts=insts,
        options=options,
        buffers=plan.storage,
        padded_shape=plan.padded_shape,
        block=plan.block,
        rewrites={name: tasks.rewrites.get(name, 0) for name in _SWITCHES},
        runnable=placed.program.compute is None or placed.placement.code is not None,
        stages=placed.stages,
    )
