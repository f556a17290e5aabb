"""What the interpreter's modules need in order to be compiled."""

from typing import Any

import numpy as np

from npubench.simulator.engine.jit import Record
from npubench.simulator.native.marks import compiled, inlined

__all__ = ["Record", "compiled", "inlined", "unsigned", "wide"]

# Under NUMBA_DISABLE_JIT=1 too, arithmetic on what this gives is 64 bits wide and wraps.
wide: Any = np.int64
# As an index, it spares the test for a negative one.
unsigned: Any = np.uint32
