"""Operations that MLIR has renamed, and that people's files still hold."""

import re

from npubench.workloads.templates import matmul_maps

_TENSOR_PACK = re.compile(r"\btensor\.(?=(?:un)?pack\b)")
_TRANSPOSED_MATMUL = re.compile(r'(?<!")\b(linalg\.(batch_)?matmul)_transpose_([ab])\b')


def modernise(text: str) -> str:
    """The same program as IREE spells it today, with every line where it was."""
    return _TRANSPOSED_MATMUL.sub(_with_maps, _TENSOR_PACK.sub("linalg.", text))


def advice(line: str) -> str:
    """What to write instead of a line that does not parse, or nothing."""
    if match := re.search(r"iree_linalg_ext\.((?:un)?pack)\b", line):
        return (
            f". Write `linalg.{match[1]} %source inner_dims_pos = [...] inner_tiles = [...] "
            "into %destination : tensor<...> -> tensor<...>`"
        )
    if match := re.search(r"\$\{\w+\}", line):
        return f". This is a template: replace {match[0]} and the like with values"
    return ""


def _with_maps(match: re.Match[str]) -> str:
    op, batch, operand = match.groups()
    maps = matmul_maps(
        batched=bool(batch), a_transposed=operand == "a", b_transposed=operand == "b"
    )
    return f"{op} indexing_maps = {maps}"
