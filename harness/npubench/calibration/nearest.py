"""Compiles the design nearest to one that our compiler cannot express, and says what differs.

This is for predicting other people's designs. A sweep never changes a strategy.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any

from npubench.calibration.subject import compile_keys, tile_products
from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.plan import round_up
from npubench.matrix.keys import as_text, cells
from npubench.npu.device import DEVICES
from npubench.npu.kernels import block_shape
from npubench.toolchains.interface import Artifact
from npubench.workloads.operations import operation_of

_MOST_TRIPS = 10**8  # of all cores together: a few minutes of simulation

_Keys = Mapping[str, Any]


def compile_nearest(asked: _Keys) -> tuple[Artifact, list[str]]:
    """Raises the first IllegalError if nothing near is legal."""
    if not operation_of(asked).uses_cores:
        return compile_keys(asked), []
    notes = []
    if _has_columns_along_m(asked):
        asked = _transposed(asked)
        notes.append("its columns of cores lie along M, so the transposed product is built")
    keys = _with_block_in_cores(_in_whole_units(asked))
    try:
        artifact, reason = compile_keys(keys), ""
    except IllegalError as refusal:
        artifact, reason = _with_concessions(keys, refusal), f" ({refusal})"
    if (trips := tile_products(artifact)) > _MOST_TRIPS:
        raise IllegalError(f"{trips:,} tile products would take too long to simulate")
    built = cells(artifact.keys)
    changes = ", ".join(
        f"{name} {as_text(built[name])} for {as_text(wanted)}"
        for name, wanted in cells(asked).items()
        if built[name] != wanted
    )
    return artifact, [*notes, f"nearest design: {changes}{reason}"] if changes else notes


def _has_columns_along_m(keys: _Keys) -> bool:
    """Whether the grid, or the L2 block, makes sense only with rows and columns exchanged."""
    device, (rows, columns) = DEVICES[keys["device"]], keys.get("grid", (1, 1))
    if columns <= device.core_rows < rows <= device.columns:
        return True
    if not keys.keys() >= {"grid", "tile", "l2_m", "l2_n"}:
        return False
    m, n, _ = keys["tile"]

    def is_whole(along_m: int, along_n: int) -> bool:
        return not (keys["l2_m"] % (along_m * m) or keys["l2_n"] % (along_n * n))

    return is_whole(columns, rows) and not is_whole(rows, columns)


def _transposed(keys: _Keys) -> _Keys:
    """B'A' reads the same bytes in the same runs as AB. Only C is written the other way round."""
    flipped = {"row": "col", "col": "row", "tiled": "tiled"}
    other = {"l2_m": "l2_n", "l2_n": "l2_m"}
    turned = {other.get(name, name): value for name, value in keys.items()}
    for name in keys.keys() & {"shape", "tile"}:
        m, n, k = keys[name]
        turned[name] = n, m, k
    turned["a_layout"], turned["b_layout"] = flipped[keys["b_layout"]], flipped[keys["a_layout"]]
    if keys["grid"][0] > DEVICES[keys["device"]].core_rows:
        turned["grid"] = keys["grid"][::-1]
    return turned


def _in_whole_units(asked: _Keys) -> _Keys:
    """A grid that the device has, a tile of whole blocks, and an L2 block of whole tiles."""
    keys, device = dict(asked), DEVICES[asked["device"]]
    if "grid" in keys:
        keys["grid"] = tuple(map(min, keys["grid"], (device.core_rows, device.columns)))
    if "tile" in keys:
        block = block_shape(device.name, keys["dtype"])
        m, n, k = keys["tile"] = tuple(map(round_up, keys["tile"], block))
        rows, columns = keys.get("grid", (1, 1))
        units = {"l2_m": rows * m, "l2_n": columns * n, "l2_k": k}
        for (name, unit), size in zip(units.items(), keys["shape"], strict=True):
            if name in keys:
                keys[name] = min(max(1, round(keys[name] / unit)) * unit, round_up(size, unit))
    return keys


def _with_block_in_cores(keys: _Keys) -> _Keys:
    """If K comes in parts, the cores hold all of a block's C. Ours hold one tile, so it grows."""
    if not keys.keys() >= {"grid", "tile", "l2_m", "l2_n", "l2_k"}:
        return keys
    (rows, columns), (m, n, k) = keys["grid"], keys["tile"]
    held_m, held_n = keys["l2_m"] // rows, keys["l2_n"] // columns
    if held_m > m and held_n > n and keys["l2_k"] < keys["shape"][2]:
        return {**keys, "tile": (held_m, held_n, k)}
    return keys


def _with_concessions(keys: _Keys, refusal: IllegalError) -> Artifact:
    """As few as will do, and of those the mildest."""
    tried = [keys]
    for count in range(1, len(_CONCESSIONS) + 1):
        for chosen in combinations(_CONCESSIONS, count):
            candidate = keys
            for concede in chosen:
                candidate = _in_whole_units(concede(candidate))
            if candidate not in tried:
                tried.append(candidate)
                with suppress(IllegalError):
                    return compile_keys(candidate)
    raise refusal


def _halve_tile(axis: str, keys: _Keys) -> _Keys:
    """DRAM is read as before, since the L2 block stays."""
    if "tile" not in keys:
        return keys
    sizes = zip("mnk", keys["tile"], strict=True)
    return {**keys, "tile": tuple(-(-size // 2) if name == axis else size for name, size in sizes)}


def _leave_to_compiler(key: str, keys: _Keys) -> _Keys:
    return {name: value for name, value in keys.items() if name != key}


_CONCESSIONS: tuple[Callable[[_Keys], _Keys], ...] = (
    partial(_halve_tile, "k"),
    lambda keys: {**keys, "depth_c": 1},
    partial(_leave_to_compiler, "l2_k"),
    lambda keys: {**keys, "depth_ab": 1},
    partial(_leave_to_compiler, "l2_m"),
    partial(_leave_to_compiler, "l2_n"),
    partial(_halve_tile, "m"),
    partial(_halve_tile, "n"),
)
