"""What the checker can refuse, and how it says so."""

from enum import StrEnum
from typing import NamedTuple

from npubench.compiler.errors import VerificationError
from npubench.npu.isa import Instruction


class Rule(StrEnum):
    READ_TOO_EARLY = "a read must wait for the write that comes before it"
    OVERWRITTEN = "a write must wait for the reads that come before it"
    WRITE_ORDER = "writes to a register must land in their order"
    ONCE_A_TRIP = "an operation must be issued once in each trip of its own loop"
    STATUS = "status bits must not be read, since their writes keep no order"
    RESOURCE = "a port or unit serves one instruction in a cycle"
    TWO_WRITES = "a register takes one write in a cycle"
    LOCK_SPACING = "memory must be idle while a lock can stall the core"
    DELAY_SLOT = "no jump and no loop's end may lie in a jump's delay slots"
    ALIGNMENT = "whatever is jumped or returned to must start at a multiple of 16 bytes"
    LOOP_END = "a hardware loop's last bundle must be aligned and have 16 bytes"
    LOOP_STORE = "a hardware loop's last bundle must not store less than a word"
    LOOP_SETUP = "a hardware loop must be set up 64 bytes before its start and 112 before its end"
    KNOWN_PATH = "every path must lead to code that the checker can follow"


class Located(NamedTuple):
    address: int
    instruction: Instruction

    def __str__(self) -> str:
        return f"`{self.instruction}` at {self.address:#06x}"


class HazardError(VerificationError):
    """`about` is the register, resource or address that the culprits break the rule on."""

    def __init__(self, rule: Rule, about: str, *culprits: Located) -> None:
        self.rule = rule
        named = " and ".join(map(str, culprits))
        super().__init__(f"the core program has a hazard on {about}, in {named}: {rule}")
