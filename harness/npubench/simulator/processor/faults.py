"""Why a core cannot go on."""

from npubench.simulator.processor.state import Fault

_SMALLEST_VECTOR = 16  # bytes


class CoreFault(Exception):  # noqa: N818  (the hardware's word)
    """Its text is a clause, to follow the name of a tile. `address` is of data, or a mode."""

    def __init__(self, fault: Fault, pc: int, address: int, instruction: str, reason: str) -> None:
        super().__init__(fault, pc, address, instruction, reason)
        self.fault = fault
        self.pc = pc
        self.address = address
        self.instruction = instruction
        self.reason = reason

    def __str__(self) -> str:
        subject = f"`{self.instruction}` " if self.instruction else ""
        return f"at {self.pc:#06x}, {subject}{self.reason}"

    @classmethod
    def unsupported(cls, pc: int, instruction: str) -> "CoreFault":
        return cls(Fault.UNSUPPORTED, pc, pc, instruction, "is not one that the simulator executes")

    @classmethod
    def off_program(cls, pc: int, target: int, instruction: str) -> "CoreFault":
        reason = f"is followed by {target:#06x}, where the program has no bundle"
        if not instruction:
            reason = "there is no program"
        return cls(Fault.OFF_PROGRAM, pc, target, instruction, reason)

    @classmethod
    def while_running(
        cls, fault: Fault, pc: int, address: int, size: int, instruction: str
    ) -> "CoreFault":
        reasons = {
            Fault.MISALIGNED: f"accesses {address:#x}, which is not a multiple of {size}"
            + f", so an NPU would use {address & -size:#x}" * (size >= _SMALLEST_VECTOR),
            Fault.OUT_OF_BOUNDS: f"accesses {address:#x}, which is in no memory that it can reach",
            Fault.STACK_OVERFLOW: f"writes {address:#x}, where the stack has grown into a buffer",
            Fault.UNSUPPORTED: f"has the mode {address}, which the simulator does not execute",
        }
        return cls(fault, pc, address, instruction, reasons[fault])
