"""How much memory a BD touches, and how much of each host buffer a control stream does."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from npubench.npu import bd, channels, txn
from npubench.npu.access import BlockWrite, MaskWrite, Write
from npubench.npu.bd import Bd
from npubench.npu.channels import Direction
from npubench.npu.device import SHIM_ROW, WORD, Kind, Tile
from npubench.npu.registers import Role, locate

NEVER = 1 << 40  # a wrap that no length reaches

_Slot = tuple[Tile, int]
_BLANK = (0,) * bd.LAYOUTS[Kind.SHIM].words


class Extent(NamedTuple):
    """Of one kernel argument."""

    nbytes: int = 0  # the least size that holds every access
    is_written: bool = False
    is_read: bool = False


def spans(fields: Bd) -> tuple[int, int, int]:
    """Each wrap with its padding."""
    inner, middle, outer = (
        (wrap or NEVER) + sum(padding)
        for wrap, padding in zip(fields.wraps, fields.padding, strict=True)
    )
    return inner, middle, outer


def _words_in_memory(fields: Bd) -> int:
    """The length without its padding. The length may end anywhere in a row or a plane."""
    position, words, whole = fields.length, 0, 1  # whole: in one step of this dimension
    for wrap, span, (before, _) in zip(fields.wraps, spans(fields), fields.padding, strict=True):
        position, index = divmod(position, span)
        steps = wrap or NEVER
        unfinished = words if 0 <= index - before < steps else 0
        words = min(max(index - before, 0), steps) * whole + unfinished
        whole *= steps
    return position * whole + words


@lru_cache(maxsize=4096)
def reach(fields: Bd, executions: int) -> int:
    """How many words from its address the BD spans in so many executions."""
    wraps, steps = [wrap or NEVER for wrap in (*fields.wraps, 0)], fields.steps
    position, last = _words_in_memory(fields) - 1, []
    if position < 0:
        return 0
    for wrap in wraps:
        position, index = divmod(position, wrap)
        last.append(index)
    # The highest word is the last one, or ends the last whole row, plane or block before it.
    highest = sum(index * step for index, step in zip(last, steps, strict=True))
    for d in (d for d in range(1, len(wraps)) if last[d]):
        indices = [wrap - 1 for wrap in wraps[:d]] + [last[d] - 1] + last[d + 1 :]
        highest = max(highest, sum(i * step for i, step in zip(indices, steps, strict=True)))
    iterations = min(fields.iteration_current + executions, fields.iteration_wrap)
    return highest + 1 + (iterations - 1) * fields.iteration_step


def extents(operations: Iterable[txn.Instruction]) -> dict[int, Extent]:
    """By argument. It follows only the shims' BDs, so it also serves what cannot be simulated."""
    found: dict[int, Extent] = {}
    for patch, words, direction in _shim_transfers(operations):
        so_far = found.get(patch.argument, Extent())
        found[patch.argument] = Extent(
            max(so_far.nbytes, patch.start + words * WORD),
            so_far.is_written or direction is Direction.S2MM,
            so_far.is_read or direction is Direction.MM2S,
        )
    return found


def _shim_transfers(
    operations: Iterable[txn.Instruction],
) -> Iterator[tuple[txn.Patch, int, Direction]]:
    """For each patched BD of each task, how many words it spans."""
    words: dict[_Slot, tuple[int, ...]] = {}
    patches: dict[_Slot, txn.Patch] = {}
    executions: Counter[_Slot] = Counter()  # since the BD was written
    for operation in operations:
        if isinstance(operation, txn.Patch):
            at = locate(operation.address)
            patches[at.tile, at.number] = operation
        for address, value, mask in _word_writes(operation):
            tile, role, number, part = at = locate(address)
            if tile.row == SHIM_ROW and role is Role.BD:
                old = words.get((tile, number), _BLANK)
                words[tile, number] = (*old[:part], old[part] & ~mask | value, *old[part + 1 :])
                executions[tile, number] = 0
            elif tile.row == SHIM_ROW and role is Role.QUEUE:
                task = channels.QUEUE[Kind.SHIM].decode(value)
                for slot, fields in _chain(words, (tile, task["bd"])).items():
                    executions[slot] += task["runs"]
                    if slot in patches and fields.length:
                        yield patches[slot], reach(fields, executions[slot]), at.channel.direction


def _word_writes(operation: txn.Instruction) -> list[tuple[int, int, int]]:
    """The address, value and mask of each."""
    if isinstance(operation, BlockWrite):
        return [(operation.address + WORD * n, word, -1) for n, word in enumerate(operation.data)]
    if isinstance(operation, Write):
        return [(*operation, -1)]
    return [operation] if isinstance(operation, MaskWrite) else []


def _chain(words: dict[_Slot, tuple[int, ...]], slot: _Slot) -> dict[_Slot, Bd]:
    chain: dict[_Slot, Bd] = {}
    while slot not in chain:
        fields = chain[slot] = bd.decode(Kind.SHIM, words.get(slot, _BLANK))
        slot = (slot[0], fields.next_bd) if fields.use_next else slot
    return chain
