"""Users' text and shapes, on their way to a reader."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or recolour a table."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def printable_line(text: str) -> str:
    """Also without line breaks, so that a name cannot pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


def spell_shape(sizes: Iterable[int]) -> str:
    """As in a matrix and in MLIR, such as 64x32."""
    return "x".join(map(str, sizes))
