"""Works out a core's tile from the sizes of its buffers, and its blocks from what it computed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.npu.dtypes import DType
from npubench.simulator.errors import NotSampledError
from npubench.simulator.load.arithmetic import Bytes
from npubench.simulator.load.behaviours import MatmulCore


def tile_of(sizes: tuple[int, int, int], dtype: DType, out_dtype: DType) -> tuple[int, int, int]:
    """The m, n and k of buffers of mk, kn and mn elements."""
    a, b, c = sizes[0] // dtype.bytes, sizes[1] // dtype.bytes, sizes[2] // out_dtype.bytes
    m = isqrt(a * c // b) if b else 0
    if not m or a % m or c % m or (a // m) * (c // m) != b:
        raise NotSampledError(
            f"its buffers of {sizes[0]}, {sizes[1]} and {sizes[2]} bytes are no tiles of a matmul "
            f"from {dtype} to {out_dtype}"
        )
    return m, c // m, a // m


def likely_layouts(core: MatmulCore, a: Bytes, b: Bytes, c: Bytes) -> Iterator[MatmulCore]:
    """The variants of `core` that make the first and the last element of C from these inputs.

    Those two lie at the ends of C in every layout, and cost two dot products.
    """
    m, n, k = core.tile
    wide = np.float64 if core.dtype.is_float else np.int64
    corners = c.view(core.out_dtype.numpy)[[0, -1]]
    left, right = (
        tiles.view(core.dtype.numpy).reshape(-1, size * k) for tiles, size in ((a, m), (b, n))
    )

    @cache
    def lines(of_a: bool, *form: Any) -> NDArray[Any]:
        """The first line along K, of all the trips, and the last."""
        tiles, size = (left, m) if of_a else (right, n)
        offsets = _first_line(size, k, *form)
        return np.stack([tiles[:, offsets].ravel(), tiles[:, ::-1][:, offsets].ravel()]).astype(
            wide
        )

    turns = [(turned, not turned) for turned in (core.a_transposed, core.b_transposed)]
    for a_turned, b_turned, by_column in product(*turns, (False, True)):
        for block in product(_divisors(m), _divisors(n), _divisors(k)):
            rows = lines(True, block[0], block[2], not a_turned, by_column)
            columns = lines(False, block[1], block[2], b_turned, by_column)
            if (np.einsum("ik,ik->i", rows, columns).astype(corners.dtype) == corners).all():
                yield replace(
                    core,
                    block=block,
                    blocks_by_column=by_column,
                    a_transposed=a_turned,
                    b_transposed=b_turned,
                )


def _divisors(size: int) -> list[int]:
    """The usual sides of a block come first."""
    found = [side for side in range(1, size + 1) if size % side == 0]
    return sorted(found, key=lambda side: side not in (4, 8))


def _first_line(
    size: int, k: int, size_block: int, k_block: int, k_is_across: bool, by_column: bool
) -> NDArray[np.int64]:
    """Where in a stored tile the elements of its first row of A, or column of B, lie."""
    block, within = np.divmod(np.arange(k), k_block)
    blocks_apart = size // size_block if k_is_across == by_column else 1
    starts: NDArray[np.int64] = block * blocks_apart * size_block * k_block
    return np.asarray(starts + within * (1 if k_is_across else size_block))
