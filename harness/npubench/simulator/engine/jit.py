"""What the engine's modules need in order to be compiled."""

from typing import Any

from npubench.simulator.native.marks import compiled

__all__ = ["Record", "compiled"]

Record = Any  # an element of a structured array, whose fields numba reads as attributes
