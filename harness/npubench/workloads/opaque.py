"""A binary of which only the sizes of its buffers are known. It is timed, and never checked."""

from dataclasses import dataclass
from typing import Any

from npubench.npu.dtypes import DType
from npubench.workloads.interface import BaseOperation, Shape


@dataclass(frozen=True)
class Opaque(BaseOperation):
    """It has no operands, so each buffer is one that `args` gives by its size."""

    argument_bytes: Shape

    op = "binary"
    uses_cores = True
    why_unsupported = "nothing says what it computes"
    input_shapes = input_names = argument_names = ()

    @property
    def shape(self) -> Shape:
        return self.argument_bytes

    @property
    def keys(self) -> dict[str, Any]:
        return {"op": self.op, "shape": self.shape}

    @property
    def identity(self) -> dict[str, str]:
        return {"op": self.op, "shape": str(sum(self.argument_bytes))}

    @property
    def title(self) -> str:
        return f"unchecked binary on {', '.join(map(str, self.argument_bytes))} bytes"

    @property
    def output_tensors(self) -> list[tuple[Shape, DType]]:
        return []

    @property
    def by_output(self) -> list[BaseOperation]:
        return []

    @property
    def tensor_bytes(self) -> list[int]:
        return list(self.argument_bytes)

    @property
    def moved_bytes(self) -> tuple[int, int]:
        return 0, 0  # nothing is known to be needed
