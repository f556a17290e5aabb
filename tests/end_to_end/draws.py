"""Random workloads and keys. Each function takes a `random.Random`, so a seed names a case."""

from dataclasses import fields
from math import prod
from typing import Literal, get_args, get_origin, get_type_hints

from npubench.compiler.options import Options
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel, block_shape, peano_kernel
from npubench.workloads.operations import Matmul, Pack


def listed_keys(op):
    """The values of each switch and each choice, read from `Options`, so none can be missed."""
    hints = get_type_hints(Options)
    kinds = {key.name: hints[key.name] for key in fields(Options) if op in key.metadata["ops"]}
    return {"device": tuple(DEVICES)} | {
        name: (False, True) if kind is bool else get_args(kind)
        for name, kind in kinds.items()
        if kind is bool or get_origin(kind) is Literal
    }


def _common_keys(random, op):
    keys = {name: random.choice(values) for name, values in listed_keys(op).items()}
    if keys.get("l2_layout") == "xor" and random.random() < 0.5:  # it is often out of reach
        del keys["l2_layout"]
    return {**keys, "depth_ab": random.choice([None, None, 1, 2, 3, 4])}


def draw_matmul(random, sizes=(1, 2, 7, 13, 16, 32, 33, 48, 64, 100, 128, 200)):
    dtype = random.choice(list(DType))
    out_dtype = random.choice([d for d in DType if d.is_float == dtype.is_float])
    layouts = [random.choice([None, "row", "col", "tiled"]) for _ in "AB"]
    transposed = [x == "col" or (x == "tiled" and random.random() < 0.3) for x in layouts]
    m, n, k = (random.choice(sizes) for _ in "mnk")
    matmul = Matmul(m, n, k, dtype, out_dtype, random.choice([None, None, 1, 2, 3]), *transposed)

    keys = _common_keys(random, "matmul")
    device = keys["device"]
    grid = random.randint(1, 4), random.randint(1, DEVICES[device].columns)
    tile = tuple(unit * random.choice([1, 2, 2, 3, 4, 4]) for unit in block_shape(device, dtype))
    rounds = [random.choice([1, 1, 2, 3]) for _ in "mn"]
    fill_tiles = -(-k // tile[2]) if min(rounds) > 1 else random.choice([1, 2, 3, 4])
    optional = {
        "grid": grid,
        "tile": tile,
        "l2_m": grid[0] * tile[0] * rounds[0],
        "l2_n": grid[1] * tile[1] * rounds[1],
        "l2_k": tile[2] * fill_tiles,
        "depth_c": random.choice([1, 2, 3]),
        "kernel": random.choice([peano_kernel(device, dtype), Kernel.SCALAR]),
        "kernel_repeats": random.choice([1, 1, 1, 1, 1, 1, 0, 2]),
    }
    given = 0.6
    if keys.get("l2_layout") == "xor":  # all or nothing, so that `legality` knows the tiles
        given = random.choice([0, 1, 1])
        keys["depth_ab"] = random.choice([1, 1, 2]) if given else None
        pair = 32 // dtype.bytes
        if random.random() < 0.7:  # few other tiles have rows that it can take
            tile = tuple(max(pair, unit) for unit in block_shape(device, dtype))
            l2 = grid[0] * tile[0], grid[1] * tile[1], tile[2] * random.choice([1, 1, 2])
            optional |= dict(zip(("l2_m", "l2_n", "l2_k"), l2, strict=True), tile=tile)
    keys |= {name: value for name, value in optional.items() if random.random() < given}
    groups = matmul.batch or 1
    if "grid" in keys and max(grid) * groups <= DEVICES[device].columns:
        keys |= {"grid": (grid[0], grid[1] * groups), "batch_groups": groups}
    return matmul, Options(**keys, a_layout=layouts[0], b_layout=layouts[1])


def draw_pack(random, sizes=(1, 2, 3, 4, 5, 8, 12, 16, 31, 32, 64), most_elements=1 << 16):
    op = random.choice(["pack", "unpack", "pack", "unpack", "copy"])
    rank = random.randint(1, 4)
    positions = random.sample(range(rank), random.randint(0, rank)) if op != "copy" else []
    if random.random() < 0.5:
        positions.sort()
    order = random.sample(range(rank), rank) if op != "copy" and random.random() < 0.6 else []
    while True:
        tiles = {d: random.choice([1, 2, 3, 4, 4, 8, 8, 16, 32]) for d in positions}
        shape = [random.choice(sizes) * tiles.get(d, 1) for d in range(rank)]
        if prod(shape) <= most_elements:
            break
    if random.random() < 0.03:
        shape[-1] += 1
    dtype = random.choice([*DType, DType.I32])
    pack = Pack(op, tuple(shape), dtype, tuple(tiles.values()), tuple(positions), tuple(order))
    keys = _common_keys(random, op)
    columns = random.choice([None, random.randint(1, DEVICES[keys["device"]].columns)])
    return pack, Options(**keys, columns=columns)
