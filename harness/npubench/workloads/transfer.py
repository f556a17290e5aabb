"""The user's own access pattern, between DRAM and a memory tile.

So that it can be checked, a read goes on from L2 to a dense output, and a write starts from a dense
input. That other leg takes each fill in the order of its L2 addresses.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.text import refuse_thousands, spell_shape
from npubench.workloads.interface import BaseOperation, Shape
from npubench.workloads.places import Axis, Places, address_order, dense_strides, may_overlap

MAX_DIMENSIONS = 8
MAX_REACH = 2**28  # elements that a pattern visits, and that it spans

Direction = Literal["read", "write"]

_LIST = r"\[([^\[\]]*)\]"
_HOW = 'write "[offsets] [sizes] [strides]" in elements, such as "[0,0] [32,16] [128,1]"'


@dataclass(frozen=True)
class Access:
    """Visits `sum((offset + index) * stride)` for every index, in row-major order."""

    offsets: Shape
    sizes: Shape
    strides: Shape

    @classmethod
    def parse(cls, text: str) -> Self:
        """Offsets that are left out are zeros."""
        refuse_thousands(text)
        lists = [re.findall(r"[^\s,;]+", inside) for inside in re.findall(_LIST, text)]
        if len(lists) not in (2, 3) or re.sub(rf"{_LIST}|[\s,;]", "", text):
            raise InputError(_HOW)
        *offsets, sizes, strides = (tuple(map(_number, words)) for words in lists)
        access = cls(offsets[0] if offsets else (0,) * len(sizes), sizes, strides)
        access.validate()
        return access

    def __str__(self) -> str:
        lists = self.offsets, self.sizes, self.strides
        return " ".join(f"[{','.join(map(str, numbers))}]" for numbers in lists)

    @property
    def base(self) -> int:
        return sum(map(prod, zip(self.offsets, self.strides, strict=True)))

    @property
    def dims(self) -> tuple[tuple[int, int], ...]:
        return tuple(zip(self.sizes, self.strides, strict=True))

    @property
    def length(self) -> int:
        return prod(self.sizes)

    @property
    def extent(self) -> int:
        """The elements of the smallest buffer that holds it."""
        return self.base + sum((size - 1) * stride for size, stride in self.dims) + 1

    def validate(self) -> None:
        if not len(self.offsets) == len(self.sizes) == len(self.strides):
            raise InputError(f"its lists differ in length: {_HOW}")
        if not 1 <= len(self.sizes) <= MAX_DIMENSIONS:
            raise InputError(
                f"it has {len(self.sizes)} dimensions, and may have 1 to {MAX_DIMENSIONS}"
            )
        if min(self.strides) < 0:
            raise InputError(
                f"stride {min(self.strides)} is negative, and a DMA only steps forward"
            )
        if min(self.offsets) < 0:
            raise InputError(f"offset {min(self.offsets)} is negative")
        if min(self.sizes) < 1:
            raise InputError("every size must be at least 1")
        for verb, count in (("visits", self.length), ("spans", self.extent)):
            if count > MAX_REACH:
                raise InputError(f"it {verb} {count:,} elements, over the limit of {MAX_REACH:,}")


def _number(word: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]+", word):
        raise InputError(f"'{word}' is not a whole number")
    if len(word) > 20:
        raise InputError(f"a number of {len(word)} digits is over the limit of {MAX_REACH:,}")
    return int(word)


@dataclass(frozen=True)
class PatternTransfer(BaseOperation):
    """`shape` is that of the tensor in DRAM, whose elements `pattern` counts in row-major order."""

    shape: Shape
    dtype: DType
    pattern: Access
    l2_pattern: Access | None = None  # of one fill; None is linear, and as long as suits
    direction: Direction = "read"

    op = "transfer"
    needs_shape = False

    @staticmethod
    def key_types(op: str) -> Mapping[str, object]:
        access = Annotated[str, lambda text: str(Access.parse(text))]
        return {"pattern": access, "l2_pattern": access, "direction": Direction}

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> Self:
        if "pattern" not in keys:
            raise InputError(f'op = "transfer" needs a pattern: {_HOW}')
        pattern = Access.parse(keys["pattern"])
        return cls(
            keys.get("shape", (pattern.extent,)),
            keys.get("dtype", DType.I32),
            pattern,
            Access.parse(keys["l2_pattern"]) if "l2_pattern" in keys else None,
            keys.get("direction", "read"),
        )

    @property
    def keys(self) -> dict[str, Any]:
        in_l2 = {"l2_pattern": str(self.l2_pattern)} if self.l2_pattern else {}
        return super().keys | {"pattern": str(self.pattern), "direction": self.direction} | in_l2

    @property
    def identity(self) -> Mapping[str, str]:
        return {"op": self.op, "shape": spell_shape(self.shape)}

    @property
    def title(self) -> str:
        parts = [f"{self.op} {self.direction} {self.pattern} {self.dtype}"]
        if self.shape != (self.pattern.extent,):
            parts.append(f"shape {spell_shape(self.shape)}")
        if self.l2_pattern:
            parts.append(f"l2_pattern {self.l2_pattern}")
        return ", ".join(parts)

    @property
    def out_dtype(self) -> DType:
        return self.dtype

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        return ((prod(self.shape) if self.direction == "read" else self.pattern.length,),)

    @property
    def output_shape(self) -> Shape:
        return (self.pattern.length if self.direction == "read" else prod(self.shape),)

    @property
    def plain_shapes(self) -> list[Shape]:
        shapes = [self.shape, (self.pattern.length,)]
        return shapes if self.direction == "read" else shapes[::-1]

    @property
    def _in_l2(self) -> Access:
        return self.l2_pattern or Access((0,), (self.pattern.length,), (1,))

    def moves(self, source: Places, target: Places) -> tuple[Places, Places]:
        pattern, in_l2 = self.pattern, self._in_l2
        order = address_order(in_l2.dims)
        strides = dict(zip(order, dense_strides([in_l2.sizes[d] for d in order]), strict=True))
        in_fill = (Axis(size, strides[d]) for d, size in enumerate(in_l2.sizes))
        dense = Places((Axis(pattern.length // in_l2.length, in_l2.length), *in_fill))
        in_dram = Places(tuple(map(Axis, pattern.sizes, pattern.strides)), pattern.base, None)
        return (in_dram, dense) if self.direction == "read" else (dense, in_dram)

    @property
    def moved_bytes(self) -> tuple[int, int]:
        each_way = self.pattern.length * self.dtype.bytes
        return each_way, each_way

    @property
    def untouched(self) -> NDArray[np.bool_] | None:
        if self.direction == "read":
            return None
        mask, pattern = np.ones(self.output_shape, np.bool_), self.pattern
        steps = [stride * (size > 1) for size, stride in pattern.dims]
        as_strided(mask[pattern.base :], pattern.sizes, steps)[...] = False
        return mask

    def validate(self) -> None:
        pattern, in_l2 = self.pattern, self.l2_pattern
        if pattern.extent > prod(self.shape):
            raise InputError(
                f"the pattern spans {pattern.extent:,} elements, and the shape holds "
                f"{prod(self.shape):,}; leave the shape out to get a buffer that fits"
            )
        if in_l2 and pattern.length % in_l2.length:
            raise InputError(
                f"l2_pattern is one fill of {in_l2.length:,} elements, "
                f"and the pattern's {pattern.length:,} are no whole number of fills"
            )
        if in_l2 and may_overlap(in_l2.dims):
            raise InputError(
                "l2_pattern must not overlap or interleave: "
                "each stride must step over all that the smaller strides span"
            )
        super().validate()

    @property
    def mlir(self) -> str:
        length, in_l2 = self.pattern.length, self._in_l2
        sizes, order = in_l2.sizes, address_order(in_l2.dims)
        if self.direction == "write":  # from the stream's order to that of L2, and not back
            sizes, order = tuple(sizes[axis] for axis in order), tuple(np.argsort(order))
        in_fill = ((sizes[axis], dense_strides(sizes)[axis]) for axis in order)
        return self._fill(
            f"transfer_{self.direction}",
            ["source"],
            dtype=self.dtype,
            length=str(length),
            through_l2=_affine_map(0, [(length // in_l2.length, in_l2.length), *in_fill]),
            in_dram=_affine_map(self.pattern.base, self.pattern.dims),
        )


def _affine_map(base: int, dims: Sequence[tuple[int, int]]) -> str:
    """From a step of a pattern to the address that it visits."""
    sizes = [size for size, _ in dims]
    terms = [
        f"((i floordiv {prod(sizes[axis + 1 :])}) mod {size}) * {stride}"
        for axis, (size, stride) in enumerate(dims)
        if size > 1
    ]
    return f"affine_map<(i) -> ({' + '.join([*terms, str(base)])})>"
