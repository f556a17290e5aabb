"""The table of operations that the compiler knows. No other part of it asks which one it has."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol

from npubench.compiler.matmul.defaults import matmul_plans
from npubench.compiler.matmul.tiling import tile_matmul
from npubench.compiler.options import Options
from npubench.compiler.pack.pieces import pack_plans
from npubench.compiler.pack.tiling import tile_pack
from npubench.compiler.program import Program
from npubench.workloads.operations import Shape
from npubench.workloads.storage import Storage


class Plan(Protocol):
    """An operation with every open key decided. `Design` says what the members mean."""

    @property
    def options(self) -> Options: ...
    @property
    def storage(self) -> tuple[Storage, ...]: ...
    @property
    def padded_shape(self) -> Shape: ...
    @property
    def block(self) -> tuple[int, int, int] | None: ...


class Tiling(NamedTuple):
    plans: Callable[[Any, Options], Iterable[Plan]]  # of an operation: one or more, best first
    tile: Callable[[Any], Program]  # takes one of those plans


TILINGS = {
    "matmul": Tiling(matmul_plans, tile_matmul),
    "pack": Tiling(pack_plans, tile_pack),
    "unpack": Tiling(partial(pack_plans, unpacks=True), tile_pack),
    "copy": Tiling(pack_plans, tile_pack),
}
