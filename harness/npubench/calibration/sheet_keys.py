"""Restates a sheet's row, which describes someone's design, as the keys of a matrix."""

from contextlib import suppress
from typing import Any

from npubench.calibration.nearest import compile_nearest
from npubench.calibration.sheet import Line
from npubench.calibration.subject import Conditions, Subject
from npubench.errors import InputError, blame
from npubench.matrix.keys import KEYS
from npubench.matrix.spelling import Switch, fold
from npubench.npu.device import DEVICES, WORD, Device
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel, peano_kernel
from npubench.simulator.profile import select_profile
from npubench.text import spell_shape

_DESIGNS = (
    *("whole_array", "single_core", "long_k", "pack_peel", "pack_peel_4_level"),
    *("pack_peel_unsubsumed", "pack_peel_unsubsumed_unfolded"),
)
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
    artifact, changes = compile_nearest(reader.keys())
    timed = line.words.get("timed", "").lower()
    conditions = Conditions(
        host=line.words.get("host", ""),
        clock_mhz=line.amounts.get("clock_mhz"),
        batched="batch" in timed,
        from_python="python" in timed and "submit" not in timed,
        one_way=reader.is_one_way(),
        macs_per_cycle=line.amounts.get("kernel_macs_per_cycle"),
    )
    return Subject(artifact, conditions, (*reader.notes, *changes))


class _Reader:
    def __init__(self, line: Line):
        self.words, self.counts = line.words, line.counts
        self.notes: list[str] = []

    def keys(self) -> dict[str, Any]:
        device = self._device()
        readers = {"matmul": self._matmul, "copy": self._copy, "transfer": self._transfer}
        has_only_bytes = "bytes" in self.counts and "m" not in self.counts
        usual = "transfer" if "pattern" in self.words else "copy" if has_only_bytes else "matmul"
        op = self._choice("workload", "op", usual)
        if op not in readers:
            raise InputError(f"a row can describe a matmul, a copy or a transfer, not {op}")
        keys = {"op": op, "device": device, **readers[op](DEVICES[device])}
        return {name: value for name, value in keys.items() if value is not None}

    def is_one_way(self) -> bool:
        with blame(f"one_way = '{self.words.get('one_way')}'"):
            return bool(Switch().parse(self.words.get("one_way", "false")))

    def _choice(self, column: str, key: str, default: object = None) -> Any:
        if column not in self.words:
            return default
        with blame(f"{column} = '{self.words[column]}'"):
            return KEYS[key].kind.parse(self.words[column])

    def _needed(self, column: str) -> int:
        if not self.counts.get(column):
            raise InputError(f"{column.upper() if len(column) == 1 else column} is empty or 0")
        return self.counts[column]

    def _device(self) -> Any:
        for device in DEVICES.values():
            if fold(self.words.get("device", "")) in device.foreign_names:
                return device.name
        host = self.words.get("host", "")
        by_host = (name for name in DEVICES if select_profile(name, host).describes(host))
        if name := self._choice("device", "device") or next(by_host, None):
            return name
        if host:
            raise InputError("device is empty, and host does not tell it: fill it or give --device")
        columns = self.counts.get("cols", 0)
        name = next((n for n in DEVICES if columns <= DEVICES[n].columns), KEYS["device"].default)
        self.notes.append(f"device is empty and is taken as {name}; --device names another")
        return name

    def _copy(self, device: Device) -> dict[str, Any]:
        """Our compiler gives each column one channel each way."""
        shims = self.counts.get("cols") or 1
        columns = min(2 * shims, device.columns) if shims > 1 else 1
        if shims > 1:
            self.notes.append(f"{shims} columns are taken to use {columns} channels each way")
        words = -(-self._needed("bytes") // WORD)
        return {"shape": (words,), "dtype": DType.I32, "columns": columns}

    def _transfer(self, device: Device) -> dict[str, Any]:
        same = "pattern", "l2_pattern", "direction", "subsumption", "fold_waits"
        return {
            **{key: self._choice(key, key) for key in same},
            "dtype": self._choice("in_dtype", "dtype"),
            "columns": self.counts.get("cols") or None,
            "depth_ab": self.counts.get("depth_ab") or None,
        }

    def _matmul(self, device: Device) -> dict[str, Any]:
        m, n, k = map(self._needed, "mnk")
        if not (dtype := self._choice("in_dtype", "dtype")):
            raise InputError("in_dtype is empty: add the type of A and B, or give --dtype")
        if not (out_dtype := self._choice("out_dtype", "out_dtype")):
            out_dtype = dtype.accumulator
            self.notes.append(f"out_dtype is taken as {out_dtype}")
        a, b = (self._choice(key, key, "row") for key in ("a_layout", "b_layout"))
        design = fold(self.words.get("design", ""))
        if design and design not in _DESIGNS:
            self.notes.append(f"design {design} is unknown, so the tiles and L2 blocks decide")
        given = {name: count for name, count in self.counts.items() if count}
        return {
            "shape": (m, n, k),
            "dtype": dtype,
            "out_dtype": out_dtype,
            **self._tiling(device, design, (m, n, k)),
            "a_layout": a,
            "b_layout": b,
            "c_layout": "tiled" if a == b == "tiled" else "row",
            "subsumption": self._choice("subsumption", "subsumption", "unsubsumed" not in design),
            "fold_waits": self._choice("fold_waits", "fold_waits", "unfolded" not in design),
            "kernel": self._kernel(peano_kernel(device.name, dtype)),
            "kernel_repeats": self.counts.get("kernel_repeats", int(self._kernel_name != "none")),
            **{name: given[name] for name in given.keys() & KEYS},  # such as l2_m and depth_c
        }

    def _tiling(self, device: Device, design: str, shape: tuple[int, int, int]) -> dict[str, Any]:
        """What a design leaves unsaid is taken as the usual, since our own choice is faster."""
        most = (1, 1) if design == "single_core" else (device.core_rows, device.columns)
        stated = self.counts.get("rows"), self.counts.get("cols")
        rows, columns = (count or limit for count, limit in zip(stated, most, strict=True))
        sizes = [self.counts.get(f"tile_{axis}") for axis in "mnk"]
        has_block = any(self.counts.get(f"l2_{axis}") for axis in "mnk")
        all_of_k = shape[2] if design == "pack_peel_4_level" else None
        if not any(sizes) and (has_block or not design):
            self.notes.append("the tile is our compiler's choice")
            is_stated = any(stated) or design == "single_core"
            return {"grid": (rows, columns) if is_stated else None, "l2_k": all_of_k}
        m, n, k = (
            size or min(_USUAL_TILE, -(-extent // cores))
            for size, extent, cores in zip(sizes, shape, (rows, columns, 1), strict=True)
        )
        if not all(sizes):
            self.notes.append(f"the tile is taken as {spell_shape((m, n, k))}")
        rows = stated[0] or min(rows, -(-shape[0] // m))
        columns = stated[1] or min(columns, -(-shape[1] // n))
        return {
            "grid": (rows, columns),
            "tile": (m, n, k),
            "l2_m": rows * m,
            "l2_n": columns * n,
            "l2_k": None if design == "long_k" or (has_block and not design) else all_of_k or k,
        }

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
