"""The way into the compiler: from an operation and its keys to an xclbin and a control stream."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from npubench.compiler.auto import shortest, with_side
from npubench.compiler.configuration import CoreSource, configure
from npubench.compiler.lowering import Stages
from npubench.compiler.options import Options
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.device import DEVICES
from npubench.workloads.operations import Operation, Shape
from npubench.workloads.storage import Storage

_SWITCHES = [key.name for key in fields(Options) if key.type is bool]


@dataclass(frozen=True)
class Design:
    xclbin: bytes
    insts: bytes
    options: Options  # with every default resolved
    buffers: tuple[Storage, ...]  # the inputs, then the output
    padded_shape: Shape
    block: tuple[int, int, int] | None  # in which the cores take their tiles
    rewrites: Mapping[str, int]
    stages: Stages
    note: str


def compile_design(
    operation: Operation, options: Options, code: CoreSource | None = None
) -> Design:
    """Raises `IllegalError` if the device cannot express what the options ask for."""
    placed, schedules, insts = shortest(operation, options, code)
    tiled, device = placed.tiled, DEVICES[options.device]
    image = pdi.wrap(cdo.encode(configure(placed.program, placed.placement, device)))
    return Design(
        xclbin=xclbin.encode(xclbin.Partition(image, device.columns, (device.first_column,))),
        insts=insts,
        options=with_side(tiled.options, options, "auto"),
        buffers=tiled.buffers,
        padded_shape=tiled.padded_shape,
        block=tiled.block,
        rewrites={name: schedules[-1][1].rewrites.get(name, 0) for name in _SWITCHES},
        stages=(*placed.stages, *schedules),
        note=tiled.note,
    )
