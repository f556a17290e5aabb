"""Follows a matmul's operands through what costs nothing: layouts, reshapes and casts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from iree.compiler import ir

from npubench.npu.dtypes import DType
from npubench.workloads.ir_queries import (
    NARROWINGS,
    IrValue,
    Op,
    body_of,
    element_of,
    indexing_maps,
    is_linalg,
    name_of,
)
from npubench.workloads.products import products

# A loop of the matmul, followed by which piece of it this is, each time that a reshape split it.
Index = tuple[int, ...]
Axes = tuple[tuple[Index, ...], ...]  # what runs along each axis of a tensor, slowest first

_MOST_VIEWS = 16  # every pair of an A and a B is tried
_WIDENINGS = ("arith.extf", "arith.extsi")
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


@dataclass(frozen=True)
class View:
    """An operand as it was before the operations `through`."""

    value: IrValue
    axes: Axes
    through: tuple[Op, ...] = ()

    @property
    def indices(self) -> list[Index]:
        """In the order of memory, which the strides of a memref can change."""
        strides = getattr(getattr(self.value.type, "layout", None), "strides", ())
        if not strides or min(strides) < 1:  # dynamic ones are negative
            return list(chain(*self.axes))
        order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
        return list(chain(*(self.axes[axis] for axis in order)))

    @property
    def loops(self) -> list[int]:
        return [index[0] for index in self.indices]


def view_of(value: IrValue, loops: Sequence[int | None]) -> View:
    return View(value, tuple(() if loop is None else ((loop,),) for loop in loops))


def views(view: View) -> Iterator[View]:
    """The operand itself, and then ever earlier forms of it."""
    for _ in range(_MOST_VIEWS):
        yield view
        if not isinstance(view.value, ir.OpResult):
            return
        op = view.value.owner
        if (axes := _axes_of_source(op, view.axes)) is None:
            return
        view = View(op.operands[0], axes, (*view.through, op.operation))


def narrowings(result: IrValue) -> list[Op]:
    """The casts to a narrower type that come before any other use of a result."""
    casts, value = [], result
    while len(uses := list(value.uses)) == 1:
        user, position = uses[0].owner, uses[0].operand_number
        if name_of(user) in NARROWINGS and "roundingmode" not in user.attributes:
            value = user.results[0]
            if element_of(value) not in list(DType):
                break
            casts.append(user.operation)
        elif name_of(user) in _RESHAPES:
            value = user.results[0]
        elif is_linalg(user) and not products(user):
            value = body_of(user)[0][position]
        elif name_of(user) == "linalg.yield" and user.operation.parent.results:
            value = user.operation.parent.results[position]
        else:
            break
    return casts


def _axes_of_source(op: Op, axes: Axes) -> Axes | None:
    """None if `op` does more than present its first operand in another way."""
    name = name_of(op)
    if name in (*_WIDENINGS, "tensor.cast"):
        return axes if isinstance(op.operands[0].type, ir.RankedTensorType) else None
    if name == "tensor.collapse_shape":
        return _before_collapse(op, axes)
    if name == "tensor.expand_shape":
        shape = op.results[0].type.shape
        return tuple(tuple(chain(*(axes[i] for i in _long(g, shape)))) for g in _groups(op))
    return _before_rearranging(op, axes) if is_linalg(op) and _only_widens(op) else None


def _groups(reshape: Op) -> list[list[int]]:
    return [[axis.value for axis in group] for group in reshape.attributes["reassociation"]]


def _long(group: list[int], shape: list[int]) -> list[int]:
    """The axes that a reshape really joins or splits."""
    return [axis for axis in group if shape[axis] != 1] or group[-1:]


def _before_collapse(op: Op, axes: Axes) -> Axes | None:
    shape = op.operands[0].type.shape
    source: list[tuple[Index, ...]] = [()] * len(shape)
    for group, indices in zip(_groups(op), axes, strict=True):
        joined = _long(group, shape)
        if len(joined) > 1 and len(indices) > 1:
            return None
        for piece, axis in enumerate(joined):
            source[axis] = tuple((*index, piece) for index in indices)
    return tuple(source)


def _only_widens(op: Op) -> bool:
    arguments, (*casts, end) = body_of(op)
    chained = [arguments[0], *(cast.results[0] for cast in casts if name_of(cast) in _WIDENINGS)]
    return (
        len(arguments) == 2
        and isinstance(op.operands[0].type, ir.RankedTensorType)
        and [inner.operands[0] for inner in (*casts, end) if inner.operands] == chained
        and len(chained) == len(casts) + 1
    )


def _before_rearranging(op: Op, axes: Axes) -> Axes | None:
    """A transposition, a broadcast or both."""
    if not (maps := indexing_maps(op)):
        return None
    along = dict(zip(maps[1], axes, strict=True))
    if not along.keys() >= set(maps[0]) - {None}:
        return None
    source = tuple(() if loop is None else along[loop] for loop in maps[0])
    kept = set(chain(*source))
    repeated = {index[0] for index in set(chain(*axes)) - kept}
    return None if repeated & {index[0] for index in kept} else source
