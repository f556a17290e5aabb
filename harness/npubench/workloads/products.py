"""Finds the matrix products in the body of a linalg operation, however it spells their sums."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from npubench.workloads.ir_queries import (
    NARROWINGS,
    IrValue,
    Op,
    body_of,
    indexing_maps,
    is_linalg,
    name_of,
    producer,
)

_CASTS = ("arith.extf", "arith.extsi", "arith.extui", "arith.sitofp", *NARROWINGS)
_FUSED = "math.fma"
_ADDITIONS = ("arith.addf", "arith.addi", _FUSED)
_MULTIPLIES = ("arith.mulf", "arith.muli")
_SUBTRACTIONS = ("arith.subf", "arith.subi")
_SUMS = (*_ADDITIONS, *_SUBTRACTIONS, *_CASTS)
_SCALINGS = (*_MULTIPLIES, "arith.negf", *_CASTS)
_MOST_STEPS = 64  # of one sum or product, whose steps may share their operands
# Truncating integers before the product gives the same wrapped sum. Truncating floats does not.
_HARMLESS = ("arith.constant", "arith.extf", "arith.extsi", "arith.trunci")


class Product(NamedTuple):
    """Operand `total` gains the product of the operands `factors`."""

    op: Op
    factors: tuple[int, int]
    total: int
    steps: frozenset[Op]  # of the body, which a plain matmul has too
    is_rounded: bool  # each product is converted before it is added

    @property
    def results(self) -> list[IrValue]:
        """Empty on memrefs."""
        return [self.op.results[self.total - len(self.op.operands)]] if self.op.results else []


def products(op: Op) -> list[Product]:
    """Convolutions and sums of elementwise products multiply and add too, but have none.

    There are several where IREE has fused the matmuls that share an input.
    """
    if not (is_linalg(op) and (maps := indexing_maps(op))):
        return []
    arguments, (*steps, end) = body_of(op)
    first_total = len(maps) - len(end.operands)
    inputs = {value: {position} for position, value in enumerate(arguments[:first_total])}
    for step in steps:
        used = {position for value in step.operands for position in inputs.get(value, ())}
        inputs |= dict.fromkeys(step.results, used)
    return [
        product
        for total, value in enumerate(end.operands, first_total)
        if total < len(arguments)
        for product in _added_to(op, total, value, inputs)
    ]


def other_steps(op: Op) -> list[str]:
    """What the body does beside signed multiplications and their additions."""
    found = products(op)
    plain = frozenset().union(*(product.steps for product in found))
    names = (name_of(step) for step in body_of(op)[1][:-1] if step.operation not in plain)
    return [
        *(
            f"unsigned inputs ({n})" if n == "arith.extui" else n
            for n in names
            if n not in _HARMLESS
        ),
        *("the rounding of each product" for product in found if product.is_rounded),
    ]


def _added_to(
    op: Op, total: int, result: IrValue, inputs: Mapping[IrValue, set[int]]
) -> Iterator[Product]:
    start, maps = body_of(op)[0][total], indexing_maps(op)
    terms, summing = _taken_apart([result], _SUMS)
    subtracted = [step.operands[1] for step in summing if name_of(step) in _SUBTRACTIONS]
    if terms.count(start) != 1 or start in _taken_apart(subtracted, _SUMS)[0]:
        return
    casts = [step for step in summing if name_of(step) in _CASTS]
    carrying = [step for step in casts if start in _taken_apart(step.results, _SUMS)[0]]
    additions = [step for step in summing if name_of(step) in _ADDITIONS]
    sum_types = {step.results[0].type for step in summing if step not in casts}
    fused = [step for step in additions if name_of(step) == _FUSED]
    for term in (*fused, *filter(None, (producer(term, *_SCALINGS) for term in terms))):
        values, scaling = _taken_apart(list(term.operands)[:2], _SCALINGS)
        if pair := _factors([inputs.get(value, set()) for value in values], maps, total):
            multiply = next(s for s in (term, *scaling) if name_of(s) in (*_MULTIPLIES, _FUSED))
            plain = frozenset(step.operation for step in (multiply, *additions[:1], *carrying))
            del additions[:1]
            yield Product(op, pair, total, plain, multiply.results[0].type not in sum_types)


def _taken_apart(values: Sequence[IrValue], names: Sequence[str]) -> tuple[list[IrValue], list[Op]]:
    """What the operations with these names make `values` of, and those operations."""
    steps: list[Op] = []
    parts, waiting = [], list(values)
    while waiting:
        value = waiting.pop()
        if len(steps) < _MOST_STEPS and (step := producer(value, *names)):
            steps.append(step)
            waiting += list(step.operands)[2 if name_of(step) == _FUSED else 0 :]
        else:
            parts.append(value)
    return parts, steps


def _factors(
    sources: Sequence[set[int]], maps: Sequence[tuple[int | None, ...]], total: int
) -> tuple[int, int] | None:
    """Of several inputs, such as weights and their scales, the two that are the matrices."""
    if any(left & right for left, right in combinations(sources, 2)):
        return None
    largest = sorted(max(sorted(side), key=lambda i: len(maps[i])) for side in sources if side)
    pairs = [
        (a, b) for a, b in combinations(largest, 2) if _contract(maps[a], maps[b], maps[total])
    ]
    return max(pairs, key=lambda pair: sum(len(maps[i]) for i in pair), default=None)


def _contract(*maps: tuple[int | None, ...]) -> bool:
    loops = [[loop for loop in indices if loop is not None] for indices in maps]
    if any(len(set(own)) < len(own) for own in loops):
        return False
    a, b, c = map(set, loops)
    return bool((a & b) - c) and bool(a ^ b) and a ^ b <= c <= a | b
