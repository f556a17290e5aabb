"""Finds every matmul, pack and unpack in a file, and counts the equal ones."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from iree.compiler import ir

from npubench.errors import InputError, blame
from npubench.npu.dtypes import DType
from npubench.workloads.contraction import Reading, read_matmul
from npubench.workloads.executions import Executions, uncounted_parents
from npubench.workloads.ir_queries import Op, constant_of, describe, is_linalg, name_of, ops_within
from npubench.workloads.left_out import initial_value, is_work, names_of
from npubench.workloads.operations import Operation
from npubench.workloads.parsing import read_modules
from npubench.workloads.products import products
from npubench.workloads.reader import read_move
from npubench.workloads.workload import Model, Occurrence, from_operation

_PACKS, _COPY = ("linalg.pack", "linalg.unpack"), "linalg.copy"
# Where no product is found in one of these, the total lacks a matmul and must say so.
_MATMUL_NAMES = re.compile(
    r"linalg\.\w*(matmul|matvec|vecmat|mmt4d|contract)|vector\.contract|iree_codegen\.inner_tiled"
)
_COMPILED = ("llvm.func", "hal.executable.binary", "vm.module")
_MOST_LISTED = 8

_log = logging.getLogger(__name__)


@dataclass
class _Survey:
    """What the sections of a file hold, in their order."""

    retype: DType | None
    found: dict[object, Occurrence] = field(default_factory=dict)
    elsewhere: list[str] = field(default_factory=list)  # work that is next to no workload
    # By the reason and the operands' types, the first such operation.
    refused: dict[tuple[str, ...], str] = field(default_factory=dict)

    def add(self, ops: Sequence[Op], wanted: Sequence[Op], executions: Executions) -> None:
        readings: dict[Op, list[Reading[Operation]]] = {}
        for op in wanted:
            try:
                readings[op] = list(self._read(op))
            except InputError as error:
                types = (str(value.type) for value in op.operands)
                self.refused.setdefault((str(error), *types), describe(op))
        absorbed = set(wanted).union(*(r.absorbed for own in readings.values() for r in own))
        owners = _owners(ops, readings)
        names: dict[Op, list[str]] = defaultdict(list)
        for op in filter(is_work, ops):
            names[owners.get(op)].extend(names_of(op, absorbed))
        for op, own in readings.items():
            for reading in own:
                left_out = [*reading.left_out, *names[op], *_circumstances(op)]
                self._count(reading, executions.of(op), left_out)
        self.elsewhere += [*names[None], *map(_repeats_of, executions.uncounted)]

    def _read(self, op: Op) -> Iterator[Reading[Operation]]:
        if name_of(op) in (*_PACKS, _COPY):
            is_unknown = len(op.operands) > 2 and constant_of(op.operands[2]) is None
            padding = ("the padding value, which is no constant",) * is_unknown
            yield Reading(read_move(op, self.retype), left_out=padding)
        elif not (found := products(op)):
            raise InputError(
                "it is no sum of products of numbers, with an input along each axis of its result"
                if is_linalg(op)
                else "it has been lowered past linalg: take an earlier stage, such as flow"
            )
        else:
            for product in found:
                reading = read_matmul(product, self.retype)
                start = initial_value(op.operands[product.total])
                yield replace(reading, left_out=(*reading.left_out, *start))

    def _count(self, reading: Reading[Operation], count: int, left_out: Sequence[str]) -> None:
        identity = reading.operation, *reading.keys.items()
        so_far = self.found.get(identity) or Occurrence(
            from_operation(reading.operation), reading.keys, count=0
        )
        self.found[identity] = replace(
            so_far, count=so_far.count + count, left_out=_distinct(*so_far.left_out, *left_out)
        )


def read_model(path: Path, function: str | None = None, retype: DType | None = None) -> Model:
    """With `function`, only what that function runs. Copies count only where there is no more."""
    survey = _Survey(retype)
    with blame(path):
        modules = read_modules(path)  # which own their operations, and so must outlive them
        sections = _sections(modules, function and function.removeprefix("@"))
        wanted = [[op for op in ops if _is_wanted(op)] for ops, _ in sections]
        if not any(wanted):
            wanted = [[op for op in ops if name_of(op) == _COPY] for ops, _ in sections]
        for (ops, executions), own in zip(sections, wanted, strict=True):
            survey.add(ops, own, executions)
        refusals = [f"{place}: {reason}" for (reason, *_), place in survey.refused.items()]
        if not survey.found:
            raise InputError(refusals[0] if refusals else _why_nothing(modules, survey.elsewhere))
    for refusal in refusals[:_MOST_LISTED]:
        _log.warning("%s: left out %s", path, refusal)
    apart = _distinct(*filter(None, [_listed([*survey.refused.values()])]), *survey.elsewhere)
    common = [f"elsewhere in the file: {', '.join(apart)}"] if apart else []
    occurrences = (
        replace(
            each,
            workload=replace(each.workload, origin=f"{path}: {each.workload.origin}"),
            left_out=_distinct(*each.left_out, *common),
        )
        for each in survey.found.values()
    )
    return Model(tuple(occurrences), refused=len(refusals))


def _why_nothing(modules: Sequence[ir.Module], work: Sequence[str]) -> str:
    if any(name_of(op) in _COMPILED for module in modules for op in ops_within(module.operation)):
        return "it holds machine code: take a stage of IREE before executable-targets, such as flow"
    return f"it has no matmul, pack or unpack: found {_listed(work) or 'no work on tensors'}"


def _sections(
    modules: Sequence[ir.Module], function: str | None
) -> list[tuple[list[Op], Executions]]:
    """For each module, the operations that run."""
    counted = [Executions(module, function) for module in modules]
    names = [name for executions in counted for name in executions.function_names if name]
    if function and function not in names:
        raise InputError(f"it has no function '{function}': it has {_listed(names) or 'none'}")
    return [
        ([op for op in _outer_ops(module) if executions.of(op)], executions)
        for module, executions in zip(modules, counted, strict=True)
    ]


def _outer_ops(module: ir.Module) -> Iterator[Op]:
    """Without the scalar operations that spell what another does to each element."""
    return (op.operation for op in ops_within(module.operation, enter=lambda op: not is_work(op)))


def _is_wanted(op: Op) -> bool:
    return name_of(op) in _PACKS or bool(products(op) or _MATMUL_NAMES.match(name_of(op)))


def _owners(ops: Sequence[Op], workloads: Mapping[Op, Any]) -> dict[Op, Op]:
    """For each operation, the last workload that it follows, or else one that it feeds."""
    places = {op: place for place, op in enumerate(ops)}
    owners = {op: op for op in workloads}
    sources = {
        op: [value.owner.operation for value in op.operands if isinstance(value, ir.OpResult)]
        for op in ops
    }
    for op in ops:
        if earlier := [owners[source] for source in sources[op] if source in owners]:
            owners.setdefault(op, max(earlier, key=places.__getitem__))
    for op in reversed(ops):
        for source in sources[op] if op in owners else ():
            owners.setdefault(source, owners[op])
    return owners


def _circumstances(op: Op) -> Iterator[str]:
    if any(getattr(value.type, "encoding", None) is not None for value in op.operands):
        yield "the tensors' encodings"
    yield from (_repeats_of(name_of(parent)) for parent in uncounted_parents(op))


def _repeats_of(name: str) -> str:
    return f"how often the body of {name} runs (counted once)"


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _listed(names: Sequence[str]) -> str:
    names = _distinct(*names)
    return ", ".join(names[:_MOST_LISTED]) + " and more" * (len(names) > _MOST_LISTED)
