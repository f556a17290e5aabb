"""The pack, its inverse, and the copy, which is a pack with no tiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite, prod
from typing import Any, Literal, Self

import numpy as np

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.text import spell_shape
from npubench.workloads.interface import Axes, BaseOperation, Shape
from npubench.workloads.places import Axis, Places, dense_strides
from npubench.workloads.storage import Storage

MAX_RANK = 4

# IREE's CPU code holds a whole tile in one vector: slow to compile, and refused from 32 KiB on.
_LARGE_TILE_BYTES = 4 << 10
_AS_RESHAPES = (
    "--iree-preprocessing-pass-pipeline="
    "builtin.module(util.func(iree-codegen-decompose-pack-unpack-ops{use-only-reshapes=true}))"
)


@dataclass(frozen=True)
class Pack(BaseOperation):
    """`linalg.pack`, `linalg.unpack` or a copy. `shape` is that of the plain tensor."""

    op: Literal["pack", "unpack", "copy"]
    shape: Shape
    dtype: DType
    inner_tiles: Shape = ()
    inner_dims_pos: Shape = ()
    outer_dims_perm: Shape = ()  # empty is the identity
    padding_value: float = 0.0  # of a pack, where its tiles reach past the tensor

    @staticmethod
    def key_types(op: str) -> Mapping[str, object]:
        tiling = {"inner_tiles": Shape, "inner_dims_pos": Axes, "outer_dims_perm": Axes}
        padding = {"padding_value": float} if op == "pack" else {}
        return {} if op == "copy" else {**tiling, **padding}

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> Self:
        op, shape = keys["op"], keys["shape"]
        if op != "copy" and not keys.keys() & {"inner_tiles", "outer_dims_perm"}:
            raise InputError(f'op = "{op}" needs inner_tiles, such as "32x16"')
        dimensions = tuple(range(len(shape)))
        tiles = keys.get("inner_tiles", ())
        if len(tiles) > len(shape):
            raise InputError(f"inner_tiles has {len(tiles)} sizes, but shape has only {len(shape)}")
        order = keys.get("outer_dims_perm", dimensions)
        return cls(
            op,
            shape,
            keys.get("dtype", DType.I32),
            inner_tiles=tiles,
            inner_dims_pos=keys.get("inner_dims_pos", dimensions[len(shape) - len(tiles) :]),
            outer_dims_perm=() if order == dimensions else order,
            padding_value=keys.get("padding_value", 0.0),
        )

    @property
    def keys(self) -> dict[str, Any]:
        tiling = {
            "inner_tiles": self.inner_tiles,
            "inner_dims_pos": self.inner_dims_pos,
            "outer_dims_perm": self.outer_dims_perm or self._dimensions,
        }
        padding = {"padding_value": float(self.padding_value)} if self._pads else {}
        return (
            super().keys
            | {k: v for k, v in tiling.items() if k in self.key_types(self.op)}
            | padding
        )

    @property
    def title(self) -> str:
        """Leaves out the keys that have their defaults."""
        parts = [super().title]
        if self.inner_tiles:
            parts.append(f"inner_tiles {spell_shape(self.inner_tiles)}")
        if self.inner_dims_pos != self._dimensions[len(self.shape) - len(self.inner_tiles) :]:
            parts.append(f"inner_dims_pos {','.join(map(str, self.inner_dims_pos))}")
        if self.outer_dims_perm not in ((), self._dimensions):
            parts.append(f"outer_dims_perm {','.join(map(str, self.outer_dims_perm))}")
        if self._pads and self.padding_bits:
            parts.append(f"padding_value {self.padding_value:.10g}")
        return ", ".join(parts)

    @property
    def out_dtype(self) -> DType:
        return self.dtype

    @property
    def trial_bytes(self) -> int:
        """A copy's expected output is its input."""
        return self.tensor_bytes[0] if self.op == "copy" else super().trial_bytes

    @property
    def packed_shape(self) -> Shape:
        order = self.outer_dims_perm or self._dimensions
        return (*(-(-self.shape[d] // self._plain_tile[d]) for d in order), *self.inner_tiles)

    @property
    def padded_shape(self) -> Shape:
        """The plain tensor's, rounded up to whole tiles."""
        return tuple(s + -s % tile for s, tile in zip(self.shape, self._plain_tile, strict=True))

    @property
    def padding_bits(self) -> int:
        return int(
            np.array(self.padding_value).astype(self.dtype.numpy).view(f"u{self.dtype.bytes}")
        )

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        return (self.packed_shape if self.op == "unpack" else self.shape,)

    @property
    def output_shape(self) -> Shape:
        return self.shape if self.op == "unpack" else self.packed_shape

    @property
    def mlir(self) -> str:
        tiling = f"inner_dims_pos = {list(self.inner_dims_pos)}"
        tiling += f" inner_tiles = {list(self.inner_tiles)}"
        if self.outer_dims_perm:
            tiling = f"outer_dims_perm = {list(self.outer_dims_perm)} {tiling}"
        padding = f"0x{self.padding_bits:X}"  # as bits, which also spell an infinity
        template = "pack_padded" if self._pads else self.op
        return self._fill(template, ["source"], dtype=self.dtype, padding=padding, tiling=tiling)

    @property
    def reference_flags(self) -> tuple[str, ...]:
        is_large = prod(self.inner_tiles) * self.dtype.bytes >= _LARGE_TILE_BYTES
        return (_AS_RESHAPES,) if is_large else ()

    def padded_by_host(self) -> tuple[Storage, ...]:
        """The input and the output of a design that moves whole tiles alone."""
        plain = Storage(self.dtype, self.shape, self.padded_shape, None, self.padding_value)
        packed = Storage(self.dtype, self.packed_shape, self.packed_shape)
        return (packed, plain) if self.op == "unpack" else (plain, packed)

    def moves(self, source: Places, target: Places) -> tuple[Places, Places]:
        strides, rank = dense_strides(self.packed_shape), len(self.shape)
        outer = dict(zip(self.outer_dims_perm or self._dimensions, strides[:rank], strict=True))
        inner = dict(zip(self.inner_dims_pos, strides[rank:], strict=True))
        axes = tuple(
            Axis(size, outer[d], self._plain_tile[d], inner.get(d, 0))
            for d, size in enumerate(self.shape)
        )
        packed = Places(axes, rest=self.padding_bits)
        return (
            (packed, target) if self.op == "unpack" else (source._replace(rest=packed.rest), packed)
        )

    def validate(self) -> None:
        _validate_tiling(self)
        _validate_padding(self.padding_value, self.dtype)
        super().validate()

    def mismatch_tile(self, core_tile: tuple[int, int] | None) -> Shape:
        if not self.inner_tiles:
            return super().mismatch_tile(core_tile)
        return self._plain_tile if self.op == "unpack" else self.inner_tiles

    def name_tile(self, index: list[int], ranges: list[str]) -> str:
        return super().name_tile(index[: len(self.shape)], ranges)

    @property
    def _pads(self) -> bool:
        return self.op == "pack" and self.padded_shape != self.shape

    @property
    def _dimensions(self) -> Shape:
        return tuple(range(len(self.shape)))

    @property
    def _plain_tile(self) -> Shape:
        """The extent of a tile along each axis of the plain tensor."""
        tiles = dict(zip(self.inner_dims_pos, self.inner_tiles, strict=True))
        return tuple(tiles.get(dimension, 1) for dimension in self._dimensions)


def _validate_padding(value: float, dtype: DType) -> None:
    if dtype.is_float:
        with np.errstate(over="ignore"):
            stored = float(np.array(value).astype(dtype.numpy))
        if isfinite(value) and not isfinite(stored):
            raise InputError(f"padding_value {value:.10g} is too large for {dtype}")
        return
    limits = np.iinfo(dtype.numpy)
    if not (float(value).is_integer() and limits.min <= value <= limits.max):
        raise InputError(
            f"padding_value {value:.10g} is no {dtype}: "
            f"write a whole number from {limits.min} to {limits.max}"
        )


def _validate_tiling(pack: Pack) -> None:
    rank = len(pack.shape)
    if not 1 <= rank <= MAX_RANK:
        raise InputError(f"the plain tensor has rank {rank}; ranks 1 to {MAX_RANK} are supported")
    tiles, positions, order = pack.inner_tiles, pack.inner_dims_pos, pack.outer_dims_perm
    if pack.op == "copy" and (tiles or positions or order):
        raise InputError("a copy takes no inner_tiles, inner_dims_pos or outer_dims_perm")
    if len(tiles) != len(positions):
        raise InputError(
            f"inner_tiles {list(tiles)} and inner_dims_pos {list(positions)} differ in length; "
            "give one tile size for each tiled dimension"
        )
    if min(tiles, default=1) < 1:
        raise InputError(f"inner_tiles {list(tiles)} must all be at least 1")
    if len(set(positions) & set(range(rank))) != len(positions):
        raise InputError(
            f"inner_dims_pos {list(positions)} must name different dimensions from 0 to {rank - 1}"
        )
    if order and sorted(order) != list(range(rank)):
        raise InputError(f"outer_dims_perm {list(order)} is not a permutation of 0 to {rank - 1}")
