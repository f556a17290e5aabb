"""The machine that npubench runs on."""

import platform
import re
from functools import cache
from pathlib import Path


@cache
def processor() -> str:
    # On Linux the platform module gives only the architecture, which tells no two NPU hosts apart.
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.processor()


def usable_cores() -> int:
    """A container or `taskset` may allow fewer than the machine has."""
    import loky  # slow to import, and most commands never ask

    return int(loky.cpu_count())
