"""How often each operation of a module runs: its loops, and the calls and dispatches to it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from graphlib import CycleError, TopologicalSorter
from math import prod

from iree.compiler import ir

from npubench.errors import InputError
from npubench.workloads.ir_queries import (
    Op,
    constant_of,
    is_function,
    name_of,
    ops_within,
    symbol_of,
)

_CALLEES = ("callee", "entry_point", "entry_points")
_CONTROL_FLOW = ("scf.for", "scf.while", "scf.parallel", "scf.if", "scf.index_switch", "affine.")


class Executions:
    """A function that nothing calls runs once. With `function`, only that one does."""

    def __init__(self, module: ir.Module, function: str | None) -> None:
        ops = list(ops_within(module.operation))
        functions = [op.operation for op in ops if is_function(op)]
        self.function_names = list(map(symbol_of, functions))
        # The variants of an executable are the same work for different targets.
        by_address = {address: f for f in reversed(functions) for address in _addresses(f)}
        functions = [f for f in functions if all(by_address[a] == f for a in _addresses(f))]
        calls = defaultdict(list)
        for op in ops:
            if callee := by_address.get(_called_address(op)):
                calls[callee].append(op)
        callers = {f: {_function_of(call) for call in calls[f]} - {None} for f in functions}
        self._runs: dict[Op, int] = {None: int(function is None)}
        try:
            for each in TopologicalSorter(callers).static_order():
                is_root = symbol_of(each) == function if function else not calls[each]
                is_twin = each not in callers
                self._runs[each] = int(is_root and not is_twin) or sum(map(self.of, calls[each]))
        except CycleError:
            raise InputError("its functions call each other, so nothing can be counted") from None
        self.uncounted = [
            name_of(parent)
            for op in (call for found in calls.values() for call in found if self.of(call))
            for parent in uncounted_parents(op)
        ]

    def of(self, op: Op) -> int:
        trips = prod(1 if (n := _trips(parent)) is None else n for parent in _parents(op))
        return trips * self._runs.get(_function_of(op), 0)


def uncounted_parents(op: Op) -> list[Op]:
    """The branches around `op`, and the loops whose length is unknown. Each counts as once."""
    return [parent for parent in _parents(op) if _trips(parent) is None]


def _parents(op: Op) -> Iterator[Op]:
    while (op := op.operation.parent) is not None:
        yield op


def _function_of(op: Op) -> Op | None:
    return next(filter(is_function, _parents(op)), None)


def _addresses(function: Op) -> list[Hashable]:
    """How a call in its module names it, and how a dispatch from outside its executable does."""
    name = symbol_of(function)
    addresses: list[Hashable] = [(function.parent, name, name)]
    if executables := [p for p in _parents(function) if "executable" in name_of(p)]:
        addresses.append((executables[-1].parent, symbol_of(executables[-1]), name))
    return addresses


def _called_address(op: Op) -> Hashable:
    if not name_of(op).endswith((".call", ".dispatch")):
        return None
    reference = next((op.attributes[name] for name in _CALLEES if name in op.attributes), None)
    if isinstance(reference, ir.ArrayAttr):
        reference = reference[0]
    if not isinstance(reference, ir.SymbolRefAttr | ir.FlatSymbolRefAttr):
        return None
    path = [reference.value] if isinstance(reference.value, str) else reference.value
    module = next(parent for parent in _parents(op) if name_of(parent) == "builtin.module")
    return module, path[0], path[-1]


def _trips(op: Op) -> int | None:
    """How often `op` runs what it holds, or None if only running it would tell."""
    name = name_of(op)
    if name == "scf.for":
        bounds = [[constant_of(value)] for value in list(op.operands)[:3]]
    elif name == "scf.forall" and not any(isinstance(v.type, ir.IndexType) for v in op.operands):
        bounds = [list(op.attributes[f"static{n}"]) for n in ("LowerBound", "UpperBound", "Step")]
    else:
        branches = any(len(region.blocks) > 1 for region in op.regions)
        return None if branches or name.startswith(_CONTROL_FLOW) else 1
    if any(None in values for values in bounds) or min(bounds[2], default=1) < 1:
        return None
    return prod(max(0, -((low - high) // step)) for low, high, step in zip(*bounds, strict=True))
