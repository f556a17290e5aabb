"""The BD with which a memory tile adds zeros to a box as it reads it."""

from math import gcd, prod

from npubench.compiler.descriptors import LIMITS
from npubench.compiler.errors import IllegalError
from npubench.compiler.pattern import divisors
from npubench.compiler.program import Zeros
from npubench.npu.bd import LAYOUTS, Bd
from npubench.npu.device import WORD, Kind
from npubench.text import spell_shape

_LIMITS = LIMITS[Kind.MEM]
_MOST_ZEROS = [LAYOUTS[Kind.MEM][f"d{d}_pad_after"].maximum for d in range(_LIMITS.dimensions - 1)]


def padding_fields(zeros: Zeros, element_bytes: int) -> Bd:
    """Raises IllegalError if one BD cannot do it."""
    levels, length = _levels(zeros), prod(zeros.padded) * element_bytes // WORD
    per_word, (run, added) = WORD // element_bytes, levels[0]
    if run % per_word or added % per_word:
        raise IllegalError("a memory tile pads only whole 32-bit words")
    levels[0] = run // per_word, added // per_word
    dims: list[tuple[int, int]] = []  # innermost first: what is read, and the zeros after it
    for count, added in levels:
        if not _fits([*dims, (count, added)]):
            group = max(n for n in divisors(gcd(count, added)) if n <= _LIMITS.size)
            dims.append((group, 0))
            count, added = count // group, added // group
        dims.append((count, added))
    if not _fits(dims) or length > _LIMITS.length:
        raise IllegalError(
            f"one BD of a memory tile cannot pad {spell_shape(zeros.sizes)} "
            f"to {spell_shape(zeros.padded)}"
        )
    fields: dict[str, int] = {}
    step = 1
    for d, (count, added) in enumerate(dims):
        fields |= {f"d{d}_step": step, f"d{d}_wrap": count, f"d{d}_pad_after": added}
        step *= count
    fields[f"d{len(dims)}_step"] = step
    outermost = prod(zeros.sizes) // per_word // step
    if _fits([*dims, (outermost, 0)]):  # other compilers write this wrap, too
        fields[f"d{len(dims)}_wrap"] = outermost
    return Bd(length=length, valid=1, **fields)


def _levels(zeros: Zeros) -> list[tuple[int, int]]:
    """For each padded axis, from the innermost: the blocks read, and the blocks of zeros."""
    levels, inner = [], 1
    for size, padded in zip(reversed(zeros.sizes), reversed(zeros.padded), strict=True):
        if padded == size:
            inner *= size
        else:
            levels.append((inner * size, inner * (padded - size)))
            inner = 1
    return levels


def _fits(dims: list[tuple[int, int]]) -> bool:
    return len(dims) <= len(_MOST_ZEROS) and all(
        count <= _LIMITS.size and added <= most
        for (count, added), most in zip(dims, _MOST_ZEROS, strict=False)
    )
