"""Which of the drawn cases a device can express, worked out from its documented limits.

The drawn sizes are too small to fill a memory or the control stream, so those limits are left out.
"""

from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from npubench.compiler.pipeline import compile_design
from npubench.npu.device import DEVICES
from npubench.npu.kernels import block_shape
from tests.compiler.helpers import programs, visit
from tests.end_to_end.oracle import numpy_pack, whole_tiles

PAIR_BYTES = 32  # xor swaps the two halves of so many bytes


def pack_is_legal(pack, options):
    """Found by moving the elements: whole words, and for xor whole pairs.

    The host can always pad. Where that is not enough, the answer for ragged edges is None.
    """
    if whole_tiles(pack) != pack.shape:
        return pack_is_legal(replace(pack, shape=whole_tiles(pack)), options) or None
    origins = numpy_pack(
        np.arange(prod(pack.shape)).reshape(pack.shape),
        *(pack.inner_tiles, pack.inner_dims_pos, pack.outer_dims_perm),
    ).ravel()
    per_word = 4 // pack.dtype.bytes
    if origins.size % per_word:
        return False
    words = origins.reshape(-1, per_word)
    if (words != words[:, :1] // per_word * per_word + np.arange(per_word)).any():
        return False
    row_bytes = _even_steps(origins) * pack.dtype.bytes
    return options.l2_layout != "xor" or row_bytes % PAIR_BYTES == 0


def matmul_is_legal(matmul, options):
    """Whether some choice for the open keys fits the BDs of a core and of a memory tile."""
    if options.l2_layout == "xor" and options.tile:
        return _xor_is_legal(matmul, options)
    device, block = DEVICES[options.device], block_shape(options.device, matmul.dtype)
    grid, tile = options.grid or (None, None), options.tile or (None, None)
    if options.batch_groups:
        grid = grid[0], grid[1] // options.batch_groups
    along_m = _cores_and_rounds(options.l2_m, grid[0], device.core_rows, tile[0], block[0])
    along_n = _cores_and_rounds(options.l2_n, grid[1], device.columns, tile[1], block[1])
    ab, c = options.depth_ab or 1, options.depth_c or 1
    holds_all_of_k = options.l2_k is None or options.l2_k >= matmul.k
    return 2 * ab + c <= 16 and any(
        _rings_fit([ab, ab, *[c] * rows], [ab * rounds_n, ab * rounds_m, c * rows])
        for (rows, rounds_m), (_, rounds_n) in product(along_m, along_n)
        if holds_all_of_k or 1 in (rounds_m, rounds_n)
    )


def _cores_and_rounds(l2, cores, most_cores, tile, unit):
    counts = [cores] if cores else range(1, most_cores + 1)
    if l2 is None:
        return {(count, 1) for count in counts}
    sizes = [tile] if tile else range(unit, 65, unit)
    return {(n, l2 // (n * size)) for n in counts for size in sizes if l2 % (n * size) == 0}


def _rings_fit(inward, outward):
    """A memory tile has two halves, each with 24 BDs and three channels each way."""

    def shares_of_one_half(rings):
        for chosen in product((0, 1), repeat=len(rings)):
            if sum(chosen) <= 3 and len(rings) - sum(chosen) <= 3:
                yield np.dot(chosen, rings)

    total = sum(inward) + sum(outward)
    halves = product(shares_of_one_half(inward), shares_of_one_half(outward))
    return any(total - 24 <= first + second <= 24 for first, second in halves)


def _xor_is_legal(matmul, options):
    """Every key is given. The same design without the swizzle says in what order L2 is walked."""
    m, n, k = options.tile
    rows = {"A0": m if matmul.a_transposed else k, "B0": k if matmul.b_transposed else n}
    plain = replace(options, l2_layout="linear", stride_transfer=False)
    if any(row * matmul.dtype.bytes % PAIR_BYTES for row in rows.values()):
        return False
    if options.pack_transpose == "auto":
        sides = (replace(options, pack_transpose=side) for side in ("source", "target"))
        return any(_xor_is_legal(matmul, fixed) for fixed in sides)
    if not matmul_is_legal(matmul, plain):
        return False
    connections = programs(compile_design(matmul, plain))[-1][1].connections

    def bds(end, row):
        addresses = visit(*end.lap)
        half = PAIR_BYTES // 2 // matmul.dtype.bytes
        swapped = addresses + np.where(addresses // half % 2, -half, half)
        return options.depth_ab * _chain_length(np.where(addresses // row % 2, swapped, addresses))

    fills = [bds(connections[f"{name}.fill"].target, row) for name, row in rows.items()]
    feeds = [bds(connections[f"{name}.feed"].source, row) for name, row in rows.items()]
    joins = [options.depth_c] * options.grid[0]
    return _rings_fit(fills + joins, [*feeds, sum(joins)])


def _even_steps(addresses):
    """How many of the first addresses, or blocks of them, lie equally far apart."""
    steps = np.diff(addresses, axis=0).reshape(len(addresses) - 1, addresses[0].size)
    uneven = np.flatnonzero((steps != steps.ravel()[:1]).any(axis=1))
    return 1 + uneven[0] if uneven.size else len(addresses)


def _chain_length(addresses):
    """The BDs of four forward dimensions that walk these addresses, each going as far as it can."""
    bds = 0
    while addresses.size:
        taken = 1
        for _ in range(4):
            blocks = addresses[: addresses.size // taken * taken].reshape(-1, taken)
            if len(blocks) > 1 and blocks[1, 0] > blocks[0, 0]:
                taken *= _even_steps(blocks)
        bds, addresses = bds + 1, addresses[taken:]
    return bds
