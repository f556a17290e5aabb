"""The designs that a group of cases leaves open, and which of them are neighbours.

A point holds relative values (rounds instead of an L2 block, a largest tile instead of a tile),
so that changing one coordinate leaves the others meaningful.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

from npubench.compiler.matmul.plan import round_up, useful_groups
from npubench.compiler.pattern import divisors
from npubench.matrix.case import Case
from npubench.matrix.keys import COMPILER_KEYS, Keys, applicable_keys
from npubench.matrix.spelling import Choice, Switch, Value
from npubench.npu.device import CORE_ROWS, DEVICES
from npubench.npu.kernels import block_shape
from npubench.workloads.operations import Computation

# These say what is computed, where, or by which core program, and so are the user's to choose.
_NOT_TUNED = {"device", "a_layout", "b_layout", "c_layout", "kernel", "kernel_repeats"}
_EXPERIMENTS = {("l2_layout", "xor")}

_TILES = (4, 8, 16, 24, 32, 48, 64, 80, 96, 128, 192, 256, 384, 512)
_ROUNDS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_FILLS = (None, 1, 2, 4, 8, 16, 32, 1 << 20)  # tiles along K; None is the compiler's choice
_DEPTHS = (None, 1, 2, 3, 4)
_REACH = 2  # rungs of a ladder in one move

# Coordinates that move together, since they share a budget of memory or cores.
_TOGETHER = (
    *(("m", "n"), ("m", "k"), ("n", "k"), ("l2_m", "l2_n")),
    *(("rows", "cols"), ("batch_groups", "cols")),
)
# Unsubsumed control code is slow to score, so a descent does not walk through it.
LAST_MOVE = ("subsumption",)


class Point(NamedTuple):
    case: Case
    coordinates: tuple[tuple[str, Any], ...]


def tunable_keys(case: Case) -> list[str]:
    if case.keys["toolchain"] != "builtin":
        return []
    applicable = applicable_keys(str(case.keys["op"]), "builtin")
    return [name for name in COMPILER_KEYS if name in applicable and name not in _NOT_TUNED]


class Space:
    """Around the cases that the matrix lists, every value of every key that it does not give."""

    def __init__(self, cases: Sequence[Case]):
        self.cases = cases

    @property
    def size(self) -> int:
        return sum(prod(map(len, _ladders(case).values())) for case in self.cases)

    def points(self) -> Iterator[Point]:
        for case in self.cases:
            ladders = _ladders(case)
            for values in product(*ladders.values()):
                yield Point(case, tuple(zip(ladders, values, strict=True)))

    def start(self, case: Case, resolved: Keys) -> Point:
        """The point nearest to what the compiler chose for a listed case."""
        keys: dict[str, Any] = dict(resolved)
        found = {name: keys.get(name) for name in COMPILER_KEYS}
        found |= {"l2_m": 1, "l2_n": 1, "l2_k": None, "depth_ab": None, "depth_c": None}
        if keys.keys() >= {"grid", "tile", "batch_groups", "l2_m", "l2_n", "l2_k"}:
            found["rows"], found["cols"] = keys["grid"][0], keys["grid"][1] // keys["batch_groups"]
            lines, blocks = (found["rows"], found["cols"], 1), (_ROUNDS, _ROUNDS, _FILLS[1:])
            for axis, size, cores, rungs in zip("mnk", keys["tile"], lines, blocks, strict=True):
                found[axis] = _rung(_TILES, size)
                found[f"l2_{axis}"] = _rung(rungs, keys[f"l2_{axis}"] // (cores * size))
        ladders = _ladders(case)
        nearest = (
            (n, found.get(n) if found.get(n) in rungs else rungs[-1])
            for n, rungs in ladders.items()
        )
        return Point(case, tuple(nearest))

    def moves(self, case: Case) -> list[tuple[str, ...]]:
        """The sets of coordinates that one step can change. The empty one changes the case."""
        ladders = _ladders(case)
        pairs = [pair for pair in _TOGETHER if ladders.keys() >= set(pair)]
        return [*((name,) for name in ladders if (name,) != LAST_MOVE), *pairs, ()]

    def neighbours(self, point: Point, move: tuple[str, ...]) -> list[Point]:
        ladders, here = _ladders(point.case), dict(point.coordinates)
        if not move:
            return [
                point._replace(case=case)
                for case in self.cases
                if case.asked.keys() == point.case.asked.keys()
                and sum(case.asked[key] != value for key, value in point.case.asked.items()) == 1
            ]
        if not ladders.keys() >= set(move):
            return []
        options = []
        for name in move:
            rungs, at = ladders[name], ladders[name].index(here[name])
            reach = _REACH if rungs is _TILES or len(move) > 1 else len(rungs)
            options.append(rungs[max(0, at - reach) : at + reach + 1])
        changes = (dict(zip(move, values, strict=True)) for values in product(*options))
        return [Point(point.case, tuple({**here, **change}.items())) for change in changes]


def _rung(rungs: Sequence[Any], least: int) -> Any:
    return next((rung for rung in rungs if rung >= least), rungs[-1])


def _ladders(case: Case) -> dict[str, Sequence[Any]]:
    """The values of each open coordinate, in order."""
    columns = range(1, DEVICES[str(case.keys["device"])].columns + 1)
    batch = prod(case.workload.operation.shape[:-3])
    geometry: dict[str, dict[str, Sequence[Any]]] = {
        "grid": {"rows": range(1, CORE_ROWS + 1), "cols": columns},
        "batch_groups": {"batch_groups": useful_groups(batch, len(columns))},
        "columns": {"columns": columns},
        "tile": dict.fromkeys("mnk", _TILES),
        "l2_m": {"l2_m": _ROUNDS},
        "l2_n": {"l2_n": _ROUNDS},
        "l2_k": {"l2_k": _FILLS},
    }
    ladders: dict[str, Sequence[Any]] = {}
    for name in (name for name in tunable_keys(case) if name not in case.asked):
        kind = COMPILER_KEYS[name].kind
        if isinstance(kind, Switch):
            ladders[name] = False, True
        elif isinstance(kind, Choice):
            ladders[name] = [value for value in kind.choices if (name, value) not in _EXPERIMENTS]
        else:
            ladders |= geometry.get(name, {name: _DEPTHS})
    return ladders


def realise(point: Point) -> Case:
    """The case that a point stands for."""
    case, here = point.case, dict(point.coordinates)
    chosen = {name: value for name, value in here.items() if name in COMPILER_KEYS}
    if here and "tile" in tunable_keys(case):
        chosen |= _geometry(case.workload.operation, case.keys, here)
    given = {name: value for name, value in chosen.items() if value is not None}
    return replace(case, asked={**given, **case.asked})


def _geometry(
    matmul: Computation, keys: Mapping[str, Any], here: Mapping[str, Any]
) -> dict[str, Value | None]:
    groups = keys.get("batch_groups") or here["batch_groups"]
    whole = keys.get("grid") or (here["rows"], here["cols"] * groups)
    grid = whole[0], max(1, whole[1] // groups)  # of one group
    sizes, lines = matmul.shape[-3:], (*grid, 1)
    tile = keys.get("tile") or tuple(
        _tile(size, cores, here[axis], unit, keys.get(f"l2_{axis}"))
        for axis, size, cores, unit in zip(
            "mnk", sizes, lines, block_shape(keys["device"], matmul.dtype), strict=True
        )
    )
    chosen: dict[str, Value | None] = {"grid": whole, "tile": tile}
    with_rounds = 0
    for name, size, cores, extent in zip(("l2_m", "l2_n"), sizes, grid, tile, strict=False):
        steps = -(-size // (cores * extent))
        chosen[name] = block = keys.get(name) or cores * extent * _even(steps, here[name])
        with_rounds += block > cores * extent
    chosen["l2_k"] = None
    if here.get("l2_k") and with_rounds < 2:
        trips = -(-sizes[2] // tile[2])
        chosen["l2_k"] = tile[2] * max(d for d in divisors(trips) if d <= here["l2_k"])
    return chosen


def _even(total: int, largest: int) -> int:
    """The share that covers `total` in the fewest parts, with the least left over."""
    return -(-total // -(-total // largest))


def _tile(size: int, cores: int, largest: int, unit: int, l2: int | None) -> int:
    if l2 is None:
        return round_up(_even(-(-size // cores), largest), unit)
    dividing = (t for t in range(unit, largest + 1, unit) if l2 % (cores * t) == 0)
    return max(dividing, default=unit)
