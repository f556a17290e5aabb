"""The cores' instruction sets. A form is declared once, and decodes, encodes, prints and parses."""

from functools import cache
from importlib import import_module

from npubench.npu.device import Device
from npubench.npu.isa.assembler import AssemblyError, Program, assemble, parse, sizes_of
from npubench.npu.isa.bundles import Bundle, DecodeError, InstructionSet
from npubench.npu.isa.flow import DELAY_SLOTS, Reached, reach
from npubench.npu.isa.forms import Access, Flow, Form, Instruction, Memory, Mode, Use, distance
from npubench.npu.isa.operands import Immediate, Operand, Register, Registers

__all__ = [
    "DELAY_SLOTS",
    "Access",
    "AssemblyError",
    "Bundle",
    "DecodeError",
    "Flow",
    "Form",
    "Immediate",
    "Instruction",
    "InstructionSet",
    "Memory",
    "Mode",
    "Operand",
    "Program",
    "Reached",
    "Register",
    "Registers",
    "Use",
    "assemble",
    "distance",
    "instruction_set",
    "parse",
    "reach",
    "sizes_of",
]


def instruction_set(device: Device) -> InstructionSet:
    architecture, _, _ = device.peano_target.partition("-")
    return _load(architecture)


@cache
def _load(architecture: str) -> InstructionSet:
    """The tables take a while to build, so only those that are asked for are imported."""
    found: InstructionSet = import_module(f"{__name__}.{architecture}").INSTRUCTION_SET
    return found
