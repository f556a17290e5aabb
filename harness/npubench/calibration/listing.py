"""From a row that describes someone's design to the same design from our compiler."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from npubench.calibration.nearest import compile_nearest
from npubench.calibration.sheet import Line
from npubench.calibration.subject import Conditions, Subject
from npubench.compiler.options import Options
from npubench.errors import InputError
from npubench.matrix.keys import KEYS
from npubench.matrix.spelling import fold
from npubench.npu.device import DEVICES, WORD
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel, shipped_kernel
from npubench.simulator.profile import select_profile
from npubench.workloads.operations import Matmul, Operation, Pack

_LIKE_NPU4 = ("npu2", "npu5", "npu6")  # mlir-aie's name for it, and two with the same array
_ONE_TILE_A_FILL = (
    *("whole_array", "pack_peel"),
    *("pack_peel_unsubsumed", "pack_peel_unsubsumed_unfolded"),
)
_DESIGNS = (*_ONE_TILE_A_FILL, "pack_peel_4_level", "long_k")
_USUAL_TILE = 64
# By a word in the name of a kernel or a toolchain. The first that matches wins.
_KERNEL_FAMILIES = {
    "chess": Kernel.TUNED_CHESS,
    "iree": Kernel.IREE_PEANO,
    **dict.fromkeys(("mlir_aie", "iron", "peano"), Kernel.IRON_PEANO),
}
_WITH_BLOCK_FLOAT = {
    Kernel.TUNED_CHESS: Kernel.TUNED_CHESS_BFP16,
    Kernel.IRON_PEANO: Kernel.IRON_PEANO_BFP16,
}


def subject_of(line: Line) -> Subject:
    """Raises InputError or IllegalError if nothing like the row's design can be built."""
    reader = _Reader(line)
    operation, options = reader.request()
    operation.validate()
    design, changes = compile_nearest(operation, options)
    conditions = Conditions(
        host=line.words.get("host", ""),
        clock_mhz=line.amounts.get("clock_mhz"),
        batched="batch" in line.words.get("timed", "").lower(),
        macs_per_cycle=line.amounts.get("kernel_macs_per_cycle"),
    )
    return Subject(operation, design, conditions, (*reader.notes, *changes))


class _Reader:
    def __init__(self, line: Line):
        self.words, self.counts = line.words, line.counts
        self.notes: list[str] = []

    def request(self) -> tuple[Operation, Options]:
        options = Options(device=self._device())
        is_copy = "bytes" in self.counts and "m" not in self.counts
        op = self._choice("workload", "op", "copy" if is_copy else "matmul")
        if op not in ("copy", "matmul"):
            raise InputError(f"a row can describe a matmul or a copy, not {op}")
        return self._copy(options) if op == "copy" else self._matmul(options)

    def _choice(self, column: str, key: str, default: str | None = None) -> Any:
        if column not in self.words:
            return default
        try:
            return KEYS[key].kind.parse(self.words[column])
        except InputError as error:
            raise InputError(f"{column} = '{self.words[column]}': {error}") from None

    def _needed(self, column: str) -> int:
        if not self.counts.get(column):
            raise InputError(f"{column.upper() if len(column) == 1 else column} is empty or 0")
        return self.counts[column]

    def _device(self) -> Any:
        if fold(self.words.get("device", "")) in _LIKE_NPU4:
            return "npu4"
        host = self.words.get("host", "")
        by_host = (name for name in DEVICES if select_profile(name, host).describes(host))
        if device := self._choice("device", "device") or next(by_host, None):
            return device
        raise InputError("device is empty, and host does not tell it")

    def _copy(self, options: Options) -> tuple[Operation, Options]:
        """Our compiler gives each column one channel each way."""
        shims = self.counts.get("cols") or 1
        columns = min(2 * shims, DEVICES[options.device].columns) if shims > 1 else 1
        if shims > 1:
            self.notes.append(f"{shims} columns are taken to use {columns} channels each way")
        words = -(-self._needed("bytes") // WORD)
        return Pack("copy", (words,), DType.I32), replace(options, columns=columns)

    def _matmul(self, options: Options) -> tuple[Operation, Options]:
        m, n, k = map(self._needed, "mnk")
        if not (dtype := self._choice("in_dtype", "dtype")):
            raise InputError("in_dtype is empty")
        if not (out_dtype := self._choice("out_dtype", "out_dtype")):
            out_dtype = dtype.accumulator
            self.notes.append(f"out_dtype is taken as {out_dtype}")
        a, b = (self._choice(key, key, "row") for key in ("a_layout", "b_layout"))
        matmul = Matmul(m, n, k, dtype, out_dtype, a_transposed=a == "col", b_transposed=b == "col")
        design, tile = fold(self.words.get("design", "")), self._tile()
        if design and design not in _DESIGNS:
            self.notes.append(f"design {design} is unknown, so the tiles and L2 blocks decide")
        usual_l2_k = tile[2] if tile and design in _ONE_TILE_A_FILL else None
        given = {name: count for name, count in self.counts.items() if count}
        columns = DEVICES[options.device].columns
        grid = given.get("rows", 4), given.get("cols", columns)
        return matmul, replace(
            options,
            grid=grid if given.keys() & {"rows", "cols"} else None,
            tile=tile,
            l2_m=given.get("l2_m"),
            l2_n=given.get("l2_n"),
            l2_k=given.get("l2_k", k if design == "pack_peel_4_level" else usual_l2_k),
            a_layout=a,
            b_layout=b,
            c_layout="tiled" if a == b == "tiled" else "row",
            subsumption="unsubsumed" not in design,
            fold_waits="unfolded" not in design,
            depth_ab=given.get("depth_ab"),
            depth_c=given.get("depth_c"),
            kernel=self._kernel(shipped_kernel(options.device, dtype)),
            kernel_repeats=self.counts.get("kernel_repeats", int(self._kernel_name != "none")),
        )

    def _tile(self) -> tuple[int, int, int] | None:
        sizes = [self.counts.get(f"tile_{axis}") for axis in "mnk"]
        if not any(sizes):
            self.notes.append("the tile is our compiler's choice")
            return None
        if not all(sizes):
            self.notes.append(f"a tile size that is empty is taken as {_USUAL_TILE}")
        m, n, k = (size or _USUAL_TILE for size in sizes)
        return m, n, k

    @property
    def _kernel_name(self) -> str:
        return fold(self.words.get("kernel", ""))

    def _kernel(self, shipped: Kernel) -> Kernel:
        name = self._kernel_name
        if name == "none":
            return shipped
        with suppress(ValueError):
            named = Kernel(name)
            if shipped.is_block_float or not named.is_block_float:
                return named
        hints = name, fold(self.words.get("toolchain", ""))
        families = (kind for hint in hints for w, kind in _KERNEL_FAMILIES.items() if w in hint)
        kernel = next(families, shipped)
        if "bfp" in name and shipped.is_block_float:
            kernel = _WITH_BLOCK_FLOAT.get(kernel, shipped)
        self.notes.append(f"kernel {name or 'is empty and'} is taken as {kernel}")
        return kernel
