"""Tiles as they lie in a core's memory, and their product by numpy."""

import numpy as np


def random_tiles(core, outputs, largest_float=256):
    """Integers overflow. Floats need rounding in bf16, while their sums are exact in f32."""
    (m, n, k), chance = core.tile, np.random.default_rng(0)
    limit = largest_float if core.dtype.is_float else 1 << 8 * core.dtype.bytes - 1
    return [
        chance.integers(-limit, limit, (outputs, core.trips, *shape)).astype(core.dtype.numpy)
        for shape in ((m, k), (k, n))
    ]


def in_blocks(core, tile, block, transposed=False):
    if transposed:
        tile, block = tile.T, block[::-1]
    blocks = tile.reshape(-1, block[0], tile.shape[1] // block[1], block[1])
    return blocks.transpose((2, 0, 1, 3) if core.blocks_by_column else (0, 2, 1, 3)).tobytes()


def l1_tiles(core, a, b):
    (m, n, k), (m0, n0, k0) = core.tile, core.block
    return [
        (
            in_blocks(core, a_tile, (m0, k0), core.a_transposed),
            in_blocks(core, b_tile, (k0, n0), core.b_transposed),
        )
        for a_tile, b_tile in zip(a.reshape(-1, m, k), b.reshape(-1, k, n), strict=True)
    ]


def block_float(rows):
    groups = rows.reshape(len(rows), -1, 8)
    step = np.ldexp(1.0, np.frexp(abs(groups).max(axis=-1, keepdims=True))[1] - 7)
    return (np.rint(groups / step).clip(-127, 127) * step).reshape(rows.shape)


def numpy_product(core, a_tiles, b_tiles):
    wide = np.float64 if core.dtype.is_float else np.int64
    c = np.zeros(core.tile[:2], core.out_dtype.numpy)
    for a, b in zip(a_tiles.astype(wide), b_tiles.astype(wide), strict=True):
        if core.kernel.is_block_float:
            a, b = block_float(a), block_float(b.T).T
        for _ in range(core.repeats):
            c = (c.astype(wide) + a @ b).astype(c.dtype)
    return in_blocks(core, c, core.block[:2])
