"""How much a binary may ask of the simulator, so that a damaged one ends in an error.

*Work* is counted in words that a DMA channel or a core reads or writes.
"""

from collections.abc import Sequence
from math import isqrt

# Each is above what the longest control stream of our compiler needs.
MAX_DESCRIPTORS = 1 << 20  # BDs, counted again for each task that runs them
MAX_STEPS = 1 << 22  # pushes, waits, BDs used again, and words stored on chip
MAX_SPANS = 1 << 23  # of a timeline

# What numpy's calls cost a core, beyond the words.
TRIP_WORK = 1 << 10
OUTPUT_WORK = 1 << 15

_WORK_ALWAYS_ALLOWED = 1 << 25
_WORK_PER_BYTE = 1 << 11  # twice that of the smallest output tiles
_WORK_PER_PRODUCT = 8
_MOST_WORK = 1 << 62


def allowed_work(sizes: Sequence[int]) -> int:
    """Enough for any matmul on buffers of these sizes, in the smallest tiles.

    Its products number sqrt(|A| |B| |C|), so they grow as the bytes to the power of 1.5.
    """
    size = int(sum(sizes))
    growing = size * (_WORK_PER_BYTE + _WORK_PER_PRODUCT * isqrt(size))
    return min(_WORK_ALWAYS_ALLOWED + growing, _MOST_WORK)
