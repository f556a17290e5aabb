"""Chooses the grid, tile, L2 block and buffer depths that a matmul's keys leave open."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from math import prod

from npubench.compiler.descriptors import RING_BDS
from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.plan import MatmulPlan, round_up
from npubench.compiler.options import Options
from npubench.compiler.passes.l2_layout import XOR_ROW_BYTES
from npubench.compiler.pattern import divisors
from npubench.compiler.rings import memory_tile_channels
from npubench.npu.channels import Direction
from npubench.npu.device import DEVICES, RESOURCES, Device, Kind
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel, block_shape, peano_kernel
from npubench.npu.parameters import RESERVED_BYTES
from npubench.text import spell_shape
from npubench.workloads.operations import Matmul

_LARGEST_TILE = 64  # in M and N: two f32 tiles of C then take half of L1
_FALLBACK_TILES = (32, 16, 8)
_SMALLEST_TILE = 16  # below this, another core costs more in control code than it saves
_LARGEST_K_BYTES = 128
_FILL_BYTES = 512  # DRAM runs of this length are read at close to the full rate


def matmul_plans(matmul: Matmul, asked: Options) -> Iterator[MatmulPlan]:
    """The plans that agree with the keys asked for and may fit, best first; never none."""
    _check_keys(matmul, asked)
    seen, all_rows = set(), min(DEVICES[asked.device].core_rows, _most_columns(asked))
    for plan in _all_plans(matmul, asked, all_rows):
        choice = plan.grid, plan.tile, plan.fill_tiles, plan.depth_ab, plan.depth_c
        if choice not in seen and may_fit(plan):
            seen.add(choice)
            yield plan
    if not seen:  # compiling the most frugal plan names the limit
        yield [*_plans(matmul, asked, all_rows, _LARGEST_TILE)][-1]


def _most_rows(device: Device) -> int:
    """Each row of cores gets its A through a column of its own."""
    return min(device.core_rows, device.columns)


def _most_columns(asked: Options) -> int:
    """Of one group."""
    return DEVICES[asked.device].columns // (asked.batch_groups or 1)


def _group_grid(asked: Options) -> tuple[int, int] | None:
    return asked.grid and (asked.grid[0], asked.grid[1] // (asked.batch_groups or 1))


def _all_plans(matmul: Matmul, asked: Options, all_rows: int) -> Iterator[MatmulPlan]:
    """Smaller tiles need less memory, and fewer rows of cores need fewer BDs to be joined."""
    yield from _plans(matmul, asked, all_rows, _LARGEST_TILE)
    rows = [all_rows] if asked.grid else range(all_rows, 0, -1)
    tiles = [_LARGEST_TILE, *(() if asked.tile else _FALLBACK_TILES)]
    for most_rows, largest in [*product(rows, tiles)][1:]:
        with suppress(IllegalError):
            yield from _plans(matmul, asked, most_rows, largest)


def _plans(matmul: Matmul, asked: Options, most_rows: int, largest: int) -> Iterator[MatmulPlan]:
    m0, n0, k0 = block_shape(asked.device, matmul.dtype)
    given_rows, given_columns = _group_grid(asked) or (None, None)
    given_m, given_n, given_k = asked.tile or _tile_for_layout(matmul, asked)
    most_columns = _most_columns(asked)
    ms, ns = range(m0, largest + 1, m0), range(n0, largest + 1, n0)
    rows, m, rounds_m = _plan_axis("l2_m", matmul.m, ms, most_rows, given_rows, given_m, asked.l2_m)
    columns, n, rounds_n = _plan_axis(
        "l2_n", matmul.n, ns, most_columns, given_columns, given_n, asked.l2_n
    )
    depths = [
        (depth_ab, depth_c)
        for depth_ab in ([asked.depth_ab] if asked.depth_ab else [2, 1])
        for depth_c in ([asked.depth_c] if asked.depth_c else [2, 1])
    ]
    ks = [given_k] if given_k else _k_choices(matmul, k0, asked.l2_k)
    # Halving K is cheaper than giving up a buffer; going further is not.
    for (depth_ab, depth_c), k in [*product(depths, ks[:2]), *product(depths, ks[2:])]:
        for fill_tiles in _fill_choices(matmul, k, (rounds_m, rounds_n), asked):
            yield MatmulPlan(
                *(matmul, asked, (rows, columns), (m, n, k)),
                *((rounds_m, rounds_n), fill_tiles, depth_ab, depth_c),
            )


def _tile_for_layout(matmul: Matmul, asked: Options) -> list[int | None]:
    """Under `xor` the stored rows of A and B are the shortest, for which the BDs suffice."""
    row = XOR_ROW_BYTES // matmul.dtype.bytes
    row_axes = ("m" if matmul.a_transposed else "k", "k" if matmul.b_transposed else "n")
    cores, blocks = (*(_group_grid(asked) or (1, 1)), 1), (asked.l2_m, asked.l2_n, asked.l2_k)
    return [
        row if asked.l2_layout == "xor" and axis in row_axes and not (l2 or 0) % (row * n) else None
        for axis, n, l2 in zip("mnk", cores, blocks, strict=True)
    ]


def _check_keys(matmul: Matmul, asked: Options) -> None:
    device = DEVICES[asked.device]
    if asked.grid and (asked.grid[0] > _most_rows(device) or asked.grid[1] > device.columns):
        raise IllegalError(
            f"grid {spell_shape(asked.grid)} is larger than {device.name}'s "
            f"{_most_rows(device)}x{device.columns} cores"
        )
    _check_groups(matmul, asked)
    block = block_shape(asked.device, matmul.dtype)
    if asked.tile and any(size % unit for size, unit in zip(asked.tile, block, strict=True)):
        raise IllegalError(
            f"tile {spell_shape(asked.tile)} is not made of whole {spell_shape(block)} blocks, "
            f"in which {device.name}'s cores take {matmul.dtype}"
        )
    if asked.kernel_repeats >> 32:
        raise IllegalError(f"kernel_repeats = {asked.kernel_repeats} is over a core's 32-bit count")
    if asked.kernel and asked.kernel.is_native and matmul.dtype is DType.F32:
        raise IllegalError(
            f"kernel {asked.kernel} has no f32: use kernel scalar, which needs Peano"
        )
    shipped = peano_kernel(asked.device, matmul.dtype)
    if asked.kernel and asked.kernel.is_block_float and not shipped.is_block_float:
        able = " or ".join(name for name, other in DEVICES.items() if other.has_bfp16)
        raise IllegalError(f"kernel {asked.kernel} needs bf16 inputs on {able}")
    if asked.kernel is Kernel.VECTOR and shipped is not Kernel.VECTOR:
        raise IllegalError(f"{device.name} has no exact vector kernel for {matmul.dtype}")


def _check_groups(matmul: Matmul, asked: Options) -> None:
    groups, batch = asked.batch_groups or 1, matmul.batch or 1
    rows, columns = asked.grid or (1, groups)
    if groups > batch:
        raise IllegalError(f"batch_groups = {groups} is more than the batch of {batch}")
    if columns % groups:
        raise IllegalError(f"batch_groups = {groups} does not divide the grid's {columns} columns")
    if rows > _most_columns(asked):
        raise IllegalError(
            f"batch_groups = {groups} needs {groups * rows} columns, one for each row of each "
            f"group, and {asked.device} has {DEVICES[asked.device].columns}"
        )


def _plan_axis(
    key: str,
    size: int,
    extents: range,
    most: int,
    cores: int | None,
    tile: int | None,
    l2: int | None,
) -> tuple[int, int, int]:
    """Cores, tile size and rounds along M or N. An open tile size is one of `extents`."""
    if l2 is None:
        cores = cores or _even_share(size, tile, most)
        return cores, tile or _even_tile(-(-size // cores), extents[-1], extents.step), 1
    options = [
        (count, extent, l2 // (count * extent))
        for count in ([cores] if cores else range(most, 0, -1))
        for extent in ([tile] if tile else reversed(extents))
        if l2 % (count * extent) == 0
    ]
    if not options:
        raise IllegalError(
            f"{key} = {l2} is not a multiple of grid times tile, "
            f"which steps by {(cores or 1) * (tile or extents.step)}"
        )
    fewest = min(rounds for _, _, rounds in options)
    if fewest > RING_BDS:
        raise IllegalError(
            f"{key} = {l2} takes {fewest} rounds a core; each needs a BD to send the kept "
            f"operand again, and a memory-tile channel has {RING_BDS}"
        )
    options = [option for option in options if option[2] <= RING_BDS]
    return next((option for option in options if option[1] >= _SMALLEST_TILE), options[0])


def _even_share(size: int, tile: int | None, most: int) -> int:
    """The fewest cores that finish in as few steps as all would."""
    if tile is None:
        return min(most, -(-size // _SMALLEST_TILE))
    tiles = -(-size // tile)
    steps = -(-tiles // most)
    return -(-tiles // steps)


def _even_tile(size: int, largest: int, unit: int) -> int:
    """The tile that covers `size` in the fewest steps with the least padding."""
    steps = -(-size // largest)
    return round_up(-(-size // steps), unit)


def _k_choices(matmul: Matmul, unit: int, l2_k: int | None) -> list[int]:
    largest = _LARGEST_K_BYTES // matmul.dtype.bytes
    if l2_k is None:
        return [_even_tile(matmul.k, largest >> halvings, unit) for halvings in range(3)]
    return [k for k in range(largest, 0, -unit) if l2_k % k == 0] or [unit]


def _fill_choices(matmul: Matmul, k: int, rounds: tuple[int, int], asked: Options) -> list[int]:
    trips, l2_k = -(-matmul.k // k), asked.l2_k
    if l2_k is not None:
        if l2_k % k:
            raise IllegalError(f"l2_k = {l2_k} is not a multiple of the tile's K, {k}")
        if min(rounds) > 1 and l2_k < matmul.k:
            raise IllegalError(
                f"an L2 block larger than grid times tile keeps all of K in L2, "
                f"so l2_k = {l2_k} must be left out or be at least {matmul.k}"
            )
        return [l2_k // k]
    if min(rounds) > 1:
        return [trips]
    if asked.l2_layout == "xor":  # every tile of a fill costs BDs of its own
        return [1]
    widths = divisors(trips)
    wanted = max(
        width for width in widths if width == 1 or width * k * matmul.dtype.bytes <= _FILL_BYTES
    )
    several = wanted if wanted > 1 else widths[min(1, len(widths) - 1)]
    whole = [trips] if max(rounds) > 1 else []
    return list(dict.fromkeys([*whole, *(width for width in reversed(widths) if width <= several)]))


def may_fit(plan: MatmulPlan) -> bool:
    """The least memory and BDs that the plan can need. Compiling it has the last word."""
    (m, n, k), matmul, rows = plan.tile, plan.matmul, plan.grid[0]
    a, b = (plan.depth_ab * extent * k * matmul.dtype.bytes for extent in (m, n))
    c = plan.depth_c * m * n * matmul.out_dtype.bytes
    a_tiles, b_tiles = map(prod, plan.fills)
    device = DEVICES[plan.asked.device]
    return (
        RESERVED_BYTES + a + b + c <= device.l1_bytes
        and a_tiles * a + b_tiles * b + rows * c <= device.l2_bytes
        and 2 * plan.depth_ab + plan.depth_c <= RESOURCES[Kind.CORE].bds
        and memory_tile_channels(_rings(plan)) is not None
    )


def _rings(plan: MatmulPlan) -> tuple[tuple[Direction, int], ...]:
    """The BDs of each ring in the first memory tile, which serves all three operands."""
    rows, (rounds_m, rounds_n) = plan.grid[0], plan.rounds
    fill = Direction.S2MM, plan.depth_ab
    return (
        *(fill, (Direction.MM2S, plan.depth_ab * rounds_n)),
        *(fill, (Direction.MM2S, plan.depth_ab * rounds_m)),
        *[(Direction.S2MM, plan.depth_c)] * rows,
        (Direction.MM2S, plan.depth_c * rows),
    )
