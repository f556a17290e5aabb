"""The matrix keys that steer the compiler. Each is declared here and nowhere else."""

# ruff: noqa: RUF009  (`_key` makes a dataclass field, not a shared default)

from dataclasses import dataclass, field
from typing import Any, Literal

from npubench.npu.device import DEFAULT_DEVICE
from npubench.npu.kernels import Kernel

Side = Literal["source", "target", "auto"]

_MATMUL = ("matmul",)
_DMA_ONLY = ("pack", "unpack", "copy", "transfer")
_ALL = _MATMUL + _DMA_ONLY


def _key(default: object, ops: tuple[str, ...], meaning: str, minimum: int = 1) -> Any:
    """A key that means something to the operations `ops`. `minimum` bounds its numbers."""
    return field(default=default, metadata={"ops": ops, "meaning": meaning, "minimum": minimum})


@dataclass(frozen=True)
class Options:
    """None leaves the choice to the compiler, whose `Design.options` has it filled in."""

    device: str = _key(DEFAULT_DEVICE, _ALL, "the NPU to compile for")
    grid: tuple[int, int] | None = _key(None, _MATMUL, "cores, as ROWSxCOLS")
    batch_groups: int | None = _key(None, _MATMUL, "groups of columns that share out a batch")
    columns: int | None = _key(None, _DMA_ONLY, "columns that share work that needs no core")
    tile: tuple[int, int, int] | None = _key(None, _MATMUL, "the L1 tile, as MxNxK")
    l2_m: int | None = _key(None, _MATMUL, "rows of C computed from one pass over DRAM")
    l2_n: int | None = _key(None, _MATMUL, "columns of C computed from one pass over DRAM")
    l2_k: int | None = _key(None, _MATMUL, "the K extent of one L2 fill")
    a_layout: Literal["row", "col", "tiled"] | None = _key(None, _MATMUL, "how A is stored")
    b_layout: Literal["row", "col", "tiled"] | None = _key(None, _MATMUL, "how B is stored")
    c_layout: Literal["row", "tiled"] = _key("row", _MATMUL, "how C is stored")
    pack_transpose: Side = _key("target", ("matmul", "pack"), "the end that reorders a pack")
    unpack_transpose: Side = _key("source", ("matmul", "unpack"), "the end that reorders an unpack")
    stride_transfer: bool = _key(
        False, ("matmul", "pack", "unpack", "transfer"), "move strided access from DRAM to L2"
    )
    subsumption: bool = _key(True, _ALL, "absorb control loops into the transfers")
    fold_waits: bool = _key(True, _ALL, "wait only when a queue or the BDs run out")
    chain_bds: bool = _key(False, _ALL, "start several shim BDs with one queue push")
    depth_ab: int | None = _key(None, _ALL, "buffers for each input")
    depth_c: int | None = _key(None, _MATMUL, "buffers for the output")
    distribution: Literal["round_robin", "blocked"] = _key(
        "round_robin", _MATMUL, "how the tiles of an L2 block are dealt to the cores"
    )
    l2_layout: Literal["linear", "padded", "xor"] = _key(
        "linear", ("matmul", "pack", "unpack"), "how tile rows lie in the L2 banks"
    )
    kernel: Kernel | None = _key(None, _MATMUL, "the core program")
    kernel_repeats: int = _key(1, _MATMUL, "times that a core does each tile's arithmetic", 0)
