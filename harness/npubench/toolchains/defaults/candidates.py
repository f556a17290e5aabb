"""Many plans for one matmul at once, as arrays with one entry a plan."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from npubench.compiler.matmul.plan import MatmulPlan, round_up, useful_groups
from npubench.compiler.options import Options
from npubench.npu.device import DEVICES, RESOURCES, Kind
from npubench.npu.kernels import block_shape
from npubench.npu.parameters import RESERVED_BYTES
from npubench.workloads.operations import Matmul

Numbers = NDArray[Any]  # whole numbers, held as floats because those divide faster

_TILES = (8, 16, 24, 32, 48, 64, 80, 96, 128, 192, 256, 384, 512)  # upper bounds
_ROUNDS = (1, 2, 3, 4, 6, 8, 12)
_K_BYTES = (32, 64, 96, 128, 192, 256, 512)
_FILL_BYTES = (128, 256, 512, 1024, 2048)  # along K
_USUAL_K_BYTES, _USUAL_FILL_BYTES = 128, 1024
DEPTH_AB = 2  # with one buffer, a core waits for every tile


class Plans(NamedTuple):
    """`rows` and `columns` are those of one group. `fill` counts tiles along K."""

    groups: Numbers
    rows: Numbers
    m: Numbers
    rounds_m: Numbers
    columns: Numbers
    n: Numbers
    rounds_n: Numbers
    k: Numbers
    fill: Numbers
    depth_c: Numbers

    @classmethod
    def of(cls, plan: MatmulPlan) -> Self:
        along_m, along_n = zip(plan.grid, plan.tile, plan.rounds, strict=False)
        values = plan.groups, *along_m, *along_n, plan.tile[2], plan.fill_tiles, plan.depth_c
        return cls(*np.array(values, float)[:, None])

    def at(self, index: Numbers) -> Self:
        return type(self)(*(values[index] for values in self))

    def plan(self, index: int, matmul: Matmul, asked: Options) -> MatmulPlan:
        groups, rows, m, rounds_m, columns, n, rounds_n, k, fill, depth_c = (
            int(values[index]) for values in self
        )
        geometry = (rows, columns), (m, n, k), (rounds_m, rounds_n), fill
        return MatmulPlan(matmul, replace(asked, batch_groups=groups), *geometry, DEPTH_AB, depth_c)

    def blocks(self, matmul: Matmul) -> tuple[Numbers, Numbers, Numbers]:
        """L2 blocks along M and N, and fills along K."""
        return (
            np.ceil(matmul.m / (self.rows * self.m * self.rounds_m)),
            np.ceil(matmul.n / (self.columns * self.n * self.rounds_n)),
            np.ceil(matmul.k / (self.k * self.fill)),
        )

    def padded(self, matmul: Matmul) -> tuple[Numbers, Numbers, Numbers]:
        along_m, along_n, along_k = self.blocks(matmul)
        return (
            along_m * self.rows * self.m * self.rounds_m,
            along_n * self.columns * self.n * self.rounds_n,
            along_k * self.k * self.fill,
        )


def outlines(matmul: Matmul, asked: Options) -> Plans:
    """Each way to cut the batch, M and N that fits, with one likely way to cut K."""
    m0, n0, k0 = block_shape(asked.device, matmul.dtype)
    parts = []
    for groups, rows, columns in _grids(matmul, asked):
        along_m, along_n = _axis(matmul.m, m0, rows), _axis(matmul.n, n0, columns)
        pairs = np.repeat(along_m, len(along_n), 0), np.tile(along_n, (len(along_m), 1))
        parts.append(np.column_stack([np.full(len(pairs[0]), groups), *pairs]))
    cuts = np.concatenate([np.empty((0, 7)), *parts]).T
    m, n, size = cuts[2], cuts[5], matmul.dtype.bytes
    room = DEVICES[asked.device].l1_bytes - RESERVED_BYTES
    output, per_k = m * n * matmul.out_dtype.bytes, DEPTH_AB * (m + n) * size
    depth_c = np.where(2 * output + per_k * min(matmul.k, _USUAL_K_BYTES // size) <= room, 2, 1)
    largest_k = np.minimum((room - depth_c * output) / per_k, _K_BYTES[-2] / size) // k0 * k0
    plans = Plans(*np.vstack([cuts, largest_k, np.ones_like(m), depth_c])).at(largest_k > 0)
    # Powers of two, which divide most K.
    return _along_k(plans, matmul, asked, 2 ** np.floor(np.log2(plans.k)), _USUAL_FILL_BYTES)


def refinements(plans: Plans, matmul: Matmul, asked: Options) -> Plans:
    """Those plans with each way to cut K, and each depth of C, that fits."""
    choices = np.array([*product(_K_BYTES, _FILL_BYTES, (2, 1))], float)
    k_bytes, fill_bytes, depth_c = np.tile(choices, (len(plans.k), 1)).T
    each = plans.at(np.repeat(np.arange(len(plans.k)), len(choices)))._replace(depth_c=depth_c)
    return _along_k(each, matmul, asked, k_bytes / matmul.dtype.bytes, fill_bytes)


def l2_blocks(plan: MatmulPlan) -> Plans:
    """That plan's grid and tile, with each L2 block that fits."""
    matmul = plan.matmul
    sizes = zip((matmul.m, matmul.n), plan.grid, plan.tile, strict=False)
    steps = (-(-size // (cores * tile)) for size, cores, tile in sizes)
    rounds = (sorted({_even(count, most) for most in _ROUNDS}) for count in steps)
    rounds_m, rounds_n, fill_bytes = np.array([*product(*rounds, _FILL_BYTES)], float).T
    each = Plans.of(plan).at(np.zeros(len(fill_bytes), int))
    each = each._replace(rounds_m=rounds_m, rounds_n=rounds_n)
    return _filled(each, matmul, plan.asked, fill_bytes)


def _grids(matmul: Matmul, asked: Options) -> Iterator[tuple[int, range, range]]:
    """Groups, with the rows and the columns that one of them may have."""
    device = DEVICES[asked.device]
    useful = useful_groups(matmul.batch or 1, device.columns)
    for groups in [asked.batch_groups] if asked.batch_groups else useful:
        most = device.columns // groups
        if not most:
            continue
        if not asked.grid:
            yield groups, range(1, min(device.core_rows, most) + 1), range(1, most + 1)
        elif asked.grid[1] % groups == 0 and asked.grid[0] <= most:
            rows, columns = asked.grid[0], asked.grid[1] // groups
            yield groups, range(rows, rows + 1), range(columns, columns + 1)


def _axis(size: int, unit: int, cores: range) -> Numbers:
    """Cores, tile and rounds, each as even as its bound allows.

    Fewer than half of the cores are tried only where they can cover the axis in one step.
    """
    found = set()
    for count, largest in product(cores, _TILES):
        tile = round_up(_even(-(-size // count), largest), unit)
        steps = -(-size // (count * tile))
        is_idle = count > cores[0] and (count - 1) * tile >= size
        if not is_idle and (steps == 1 or 2 * count > cores[-1]):
            found |= {(count, tile, _even(steps, rounds)) for rounds in _ROUNDS}
    return np.array(sorted(found), float).reshape(-1, 3)


def _even(total: int, largest: int) -> int:
    return -(-total // -(-total // largest))


def _along_k(
    plans: Plans, matmul: Matmul, asked: Options, largest_k: Numbers, fill_bytes: Numbers | int
) -> Plans:
    """Sets K's tile and fill within those bounds, and keeps the plans that then fit."""
    unit = block_shape(asked.device, matmul.dtype)[2]
    k = np.ceil(matmul.k / np.ceil(matmul.k / largest_k) / unit) * unit
    return _filled(plans._replace(k=k), matmul, asked, fill_bytes)


def _filled(plans: Plans, matmul: Matmul, asked: Options, fill_bytes: Numbers | int) -> Plans:
    device, size, k = DEVICES[asked.device], matmul.dtype.bytes, plans.k
    trips = np.ceil(matmul.k / k)
    keeps_a, keeps_b = plans.rounds_n > 1, plans.rounds_m > 1
    a, b = DEPTH_AB * plans.m * k * size, DEPTH_AB * plans.n * k * size
    c = plans.depth_c * plans.m * plans.n * matmul.out_dtype.bytes
    kept = trips * (keeps_a * a + keeps_b * plans.rounds_n * b) + plans.rows * c
    streamed = ~keeps_a * a + ~keeps_b * b
    most = np.minimum((device.l2_bytes - kept) / np.maximum(streamed, 1), fill_bytes / (k * size))
    most = 2 ** np.floor(np.log2(np.maximum(most, 1)))
    fill = np.where(keeps_a & keeps_b, trips, np.ceil(trips / np.ceil(trips / most)))
    bds = DEPTH_AB * (2 + plans.rounds_m + plans.rounds_n) + 2 * plans.rows * plans.depth_c
    fits = (
        (RESERVED_BYTES + a + b + c <= device.l1_bytes)
        & (kept + fill * streamed <= device.l2_bytes)
        & (bds <= RESOURCES[Kind.MEM].bds)
    )
    return plans._replace(fill=fill).at(fits)
