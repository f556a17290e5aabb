"""Users' text, shapes and counts, as they are typed and on their way to a reader."""

import re
from collections.abc import Iterable

from npubench.errors import InputError

SOURCE_WORDS = {"model": "modelled", "measured": "measured"}  # by `latency_source`

_THOUSANDS = re.compile(r"(?<![0-9])[1-9][0-9]{0,2},0[0-9]{2}(?![0-9])")


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or recolour a table."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def printable_line(text: str) -> str:
    """Also without line breaks, so that a name cannot pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


def refuse_thousands(text: str) -> None:
    """Where a comma separates numbers, 4,096 would pass for 4 and 96."""
    if found := _THOUSANDS.search(text):
        raise InputError(f"a comma separates numbers: write {found[0].replace(',', '')}")


def spell_shape(sizes: Iterable[int]) -> str:
    """As in a matrix and in MLIR, such as 64x32."""
    return "x".join(map(str, sizes))


def counted(number: float, noun: str, plural_ending: str = "s") -> str:
    """Such as `1 case` or `1,024 cases`."""
    return f"{number:,.0f} {noun}{'' if number == 1 else plural_ending}"
