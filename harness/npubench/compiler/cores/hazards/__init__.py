"""Refuses machine code that a core, which has no interlocks, would not run as it was meant.

It reads the encoded bytes, and shares only the instruction set with the scheduler.
"""

from npubench.compiler.cores.hazards.order import Order
from npubench.compiler.cores.hazards.paths import Checked, check
from npubench.compiler.cores.hazards.rules import HazardError, Rule

__all__ = ["Checked", "HazardError", "Order", "Rule", "check"]
