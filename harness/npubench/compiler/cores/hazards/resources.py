"""What an instruction claims in each cycle: ports, units, the registers it writes, and memory.

A set of claims is an integer, with one row of bits for each stage.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import count
from typing import NamedTuple

from npubench.compiler.cores.hazards.rules import HazardError, Located, Rule
from npubench.npu.isa import Instruction, InstructionSet

ROW_BITS = 1024  # more than the kinds of claim on both instruction sets together
# LLVM's cautious figures: the core may stall in a lock's stage 2, and has resumed after stage 8.
_LOCK_STAGES = range(2, 9)
_columns = count()


class _Claim(NamedTuple):
    rule: Rule
    about: str
    stage: int
    role: str = "owner"
    excludes: tuple[str, ...] = ("owner",)  # the roles that nothing else may have in that cycle


def is_lock(instruction: Instruction) -> bool:
    return instruction.form.mnemonic.startswith(("acq", "rel"))


@lru_cache(maxsize=1 << 14)
def claims(isa: InstructionSet, instruction: Instruction, strict: bool = True) -> tuple[int, int]:
    """Those that it makes, and those of others that it clashes with."""
    made = excluded = 0
    for claim in _claims(isa, instruction):
        own, others = _bits(claim)
        made |= own
        # Peano lets an acquire follow an access at once, where one block of code meets the next.
        if strict or claim.role != "lock" or instruction.form.mnemonic.startswith("rel"):
            excluded |= others
    return made, excluded


def clash(
    isa: InstructionSet, culprit: Located, bundles: Sequence[Sequence[Located]]
) -> HazardError:
    """Finds what it clashes with among the latest bundles, of which its own is the last."""
    return next(
        HazardError(claim.rule, claim.about, other, culprit)
        for age, bundle in enumerate(reversed(bundles))
        for other in bundle
        if age or other != culprit
        for claim in _claims(isa, culprit.instruction)
        if claims(isa, other.instruction)[0] >> age * ROW_BITS & _bits(claim)[1]
    )


def _claims(isa: InstructionSet, instruction: Instruction) -> Iterator[_Claim]:
    for resource, stage, shared in instruction.uses:
        if shared:
            yield _Claim(Rule.RESOURCE, resource, stage, "sharer")
        else:
            yield _Claim(Rule.RESOURCE, resource, stage, "owner", ("owner", "sharer"))
    for write in instruction.writes:
        if write.operand != "flags":  # which are sticky, so that writes add up
            for part in isa.registers[write.register].parts:
                yield _Claim(Rule.TWO_WRITES, part, write.stage)
    if memory := instruction.form.memory:
        stages = [stage for stage in (memory.load, memory.store) if stage]
        for stage in range(min(stages), max(stages) + 1):
            yield _Claim(Rule.LOCK_SPACING, "memory", stage, "access", ("lock",))
    if is_lock(instruction):
        for stage in _LOCK_STAGES:
            yield _Claim(Rule.LOCK_SPACING, "memory", stage, "lock", ("access",))


@cache
def _bits(claim: _Claim) -> tuple[int, int]:
    def bit(role: str) -> int:
        return 1 << claim.stage * ROW_BITS + _column(claim.rule, claim.about, role)

    return bit(claim.role), sum(map(bit, claim.excludes))


@cache
def _column(*_: str) -> int:
    column = next(_columns)
    assert column < ROW_BITS
    return column
