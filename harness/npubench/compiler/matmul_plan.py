"""Chooses the grid, tile, L2 block and buffer depths that a matmul's keys leave open."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pattern import divisors
from npubench.npu.device import CORE_ROWS, DEVICES, L1_BYTES
from npubench.npu.kernels import Kernel, block_shape, shipped_kernel
from npubench.npu.parameters import RESERVED_BYTES
from npubench.workloads.operations import Matmul, Shape
from npubench.workloads.storage import Storage

_LARGEST_TILE = 64  # in M and N: two f32 tiles of C then take half of L1
_SMALLEST_TILE = 16  # below this, another core costs more in control code than it saves
_LARGEST_K_BYTES = 128
_FILL_BYTES = 512  # DRAM runs of this length are read at close to the full rate


@dataclass(frozen=True)
class MatmulPlan:
    """A matmul with every key decided."""

    matmul: Matmul
    asked: Options
    grid: tuple[int, int]
    tile: tuple[int, int, int]
    rounds: tuple[int, int]  # tiles that a core computes in one L2 block, along M and along N
    fill_tiles: int  # along K, for an operand that is not kept whole in L2
    depth_ab: int
    depth_c: int

    @property
    def block(self) -> tuple[int, int, int]:
        return block_shape(self.asked.device, self.matmul.dtype)

    @property
    def kernel(self) -> Kernel:
        return self.asked.kernel or shipped_kernel(self.asked.device, self.matmul.dtype)

    @cached_property
    def l2_block(self) -> tuple[int, int, int]:
        (rows, columns), (m, n, k) = self.grid, self.tile
        return rows * m * self.rounds[0], columns * n * self.rounds[1], k * self.fill_tiles

    @cached_property
    def padded(self) -> Matmul:
        sizes = zip(self.matmul.shape[-3:], self.l2_block, strict=True)
        m, n, k = (round_up(size, block) for size, block in sizes)
        return replace(self.matmul, m=m, n=n, k=k)

    @property
    def padded_shape(self) -> Shape:
        return self.padded.shape

    @property
    def options(self) -> Options:
        l2_m, l2_n, l2_k = self.l2_block
        return replace(
            self.asked,
            grid=self.grid,
            tile=self.tile,
            l2_m=l2_m,
            l2_n=l2_n,
            l2_k=l2_k,
            a_layout=self.asked.a_layout or ("col" if self.matmul.a_transposed else "row"),
            b_layout=self.asked.b_layout or ("col" if self.matmul.b_transposed else "row"),
            depth_ab=self.depth_ab,
            depth_c=self.depth_c,
            kernel=self.kernel,
        )

    @cached_property
    def storage(self) -> tuple[Storage, ...]:
        true, padded, (m, n, k) = self.matmul, self.padded, self.tile
        stored_tiles = replace(true, m=m, n=n, k=k, batch=None)
        return tuple(
            Storage(dtype, shape, padded_shape, (tile[0], tile[1]) if layout == "tiled" else None)
            for dtype, layout, shape, padded_shape, tile in zip(
                (true.dtype, true.dtype, true.out_dtype),
                (self.asked.a_layout, self.asked.b_layout, self.asked.c_layout),
                *((*op.input_shapes, op.output_shape) for op in (true, padded, stored_tiles)),
                strict=True,
            )
        )


def round_up(size: int, unit: int) -> int:
    return size + -size % unit


def matmul_plans(matmul: Matmul, asked: Options) -> Iterator[MatmulPlan]:
    """The plans that agree with the keys asked for, best first. The first that fits is used."""
    _check_keys(matmul, asked)
    m0, n0, k0 = block_shape(asked.device, matmul.dtype)
    given_rows, given_columns = asked.grid or (None, None)
    given_m, given_n, given_k = asked.tile or (None, None, None)
    device_columns = DEVICES[asked.device].columns
    rows, m, rounds_m = _plan_axis("l2_m", matmul.m, m0, CORE_ROWS, given_rows, given_m, asked.l2_m)
    columns, n, rounds_n = _plan_axis(
        "l2_n", matmul.n, n0, device_columns, given_columns, given_n, asked.l2_n
    )
    depths = [
        (depth_ab, depth_c)
        for depth_ab in ([asked.depth_ab] if asked.depth_ab else [2, 1])
        for depth_c in ([asked.depth_c] if asked.depth_c else [2, 1])
    ]
    ks = [given_k] if given_k else _k_choices(matmul, k0, asked.l2_k)
    # Halving K is cheaper than giving up a buffer; going further is not.
    choices = [*product(depths, ks[:2]), *product(depths, ks[2:])]
    fitting = [(depth, k) for depth, k in choices if _fits_l1(matmul, (m, n, k), *depth)]
    for (depth_ab, depth_c), k in fitting or choices[-1:]:
        for fill_tiles in _fill_choices(matmul, k, (rounds_m, rounds_n), asked.l2_k):
            yield MatmulPlan(
                *(matmul, asked, (rows, columns), (m, n, k)),
                *((rounds_m, rounds_n), fill_tiles, depth_ab, depth_c),
            )


def _check_keys(matmul: Matmul, asked: Options) -> None:
    device = DEVICES[asked.device]
    if asked.grid and (asked.grid[0] > CORE_ROWS or asked.grid[1] > device.columns):
        raise IllegalError(
            f"grid {_spell(asked.grid)} is larger than {device.name}'s "
            f"{CORE_ROWS}x{device.columns} cores"
        )
    block = block_shape(asked.device, matmul.dtype)
    if asked.tile and any(size % unit for size, unit in zip(asked.tile, block, strict=True)):
        raise IllegalError(
            f"tile {_spell(asked.tile)} is not made of whole {_spell(block)} blocks, "
            f"in which {device.name}'s cores take {matmul.dtype}"
        )
    shipped = shipped_kernel(asked.device, matmul.dtype)
    if asked.kernel and asked.kernel.is_block_float and not shipped.is_block_float:
        raise IllegalError(f"kernel {asked.kernel} needs bf16 inputs on npu4")
    if asked.kernel is Kernel.VECTOR and shipped is not Kernel.VECTOR:
        raise IllegalError(f"{device.name} has no exact vector kernel for {matmul.dtype}")


def _plan_axis(
    key: str, size: int, unit: int, most: int, cores: int | None, tile: int | None, l2: int | None
) -> tuple[int, int, int]:
    """Cores, tile size and rounds along M or N."""
    if l2 is None:
        cores = cores or _even_share(size, tile, most)
        return cores, tile or _even_tile(-(-size // cores), _LARGEST_TILE, unit), 1
    options = [
        (count, extent, l2 // (count * extent))
        for count in ([cores] if cores else range(most, 0, -1))
        for extent in ([tile] if tile else range(_LARGEST_TILE, 0, -unit))
        if l2 % (count * extent) == 0
    ]
    if not options:
        raise IllegalError(
            f"{key} = {l2} is not a multiple of grid times tile, "
            f"which steps by {(cores or 1) * (tile or unit)}"
        )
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


def _fill_choices(matmul: Matmul, k: int, rounds: tuple[int, int], l2_k: int | None) -> list[int]:
    trips = -(-matmul.k // k)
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
    widths = divisors(trips)
    wanted = max(
        width for width in widths if width == 1 or width * k * matmul.dtype.bytes <= _FILL_BYTES
    )
    several = wanted if wanted > 1 else widths[min(1, len(widths) - 1)]
    whole = [trips] if max(rounds) > 1 else []
    return list(dict.fromkeys([*whole, *(width for width in reversed(widths) if width <= several)]))


def _fits_l1(matmul: Matmul, tile: tuple[int, int, int], depth_ab: int, depth_c: int) -> bool:
    m, n, k = tile
    inputs = depth_ab * (m + n) * k * matmul.dtype.bytes
    return RESERVED_BYTES + inputs + depth_c * m * n * matmul.out_dtype.bytes <= L1_BYTES


def _spell(sizes: Shape) -> str:
    return "x".join(map(str, sizes))
