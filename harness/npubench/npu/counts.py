"""Instruction counts, read from the bytes of a control stream."""

from collections import Counter
from dataclasses import dataclass

from npubench.npu import txn
from npubench.npu.access import BlockWrite, MaskPoll, MaskWrite, Write
from npubench.npu.device import SHIM_ROW, WORD
from npubench.npu.registers import Role, locate


@dataclass(frozen=True)
class Counts:
    instructions: int
    control_words: int  # the header's four included
    shim_tasks: int  # queue pushes
    writes: int
    block_writes: int
    mask_writes: int
    patches: int
    waits: int
    other_ops: int


def count(insts: bytes) -> Counts:
    operations = txn.decode(insts).operations
    kinds = Counter(map(type, operations))
    written = (locate(op.address) for op in operations if isinstance(op, Write | MaskWrite))
    return Counts(
        instructions=len(operations),
        control_words=len(insts) // WORD,
        shim_tasks=sum(at.role is Role.QUEUE and at.tile.row == SHIM_ROW for at in written),
        writes=kinds[Write],
        block_writes=kinds[BlockWrite],
        mask_writes=kinds[MaskWrite],
        patches=kinds[txn.Patch],
        waits=kinds[txn.Wait],
        other_ops=kinds[MaskPoll] + kinds[txn.Other],
    )
