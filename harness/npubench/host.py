"""The machine that npubench runs on."""

import platform
import re
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

import psutil

# A container sees the whole machine's memory, and is killed at this limit.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# What the smallest run takes, once all its libraries and threads have started.
LIBRARY_BYTES = {"rss": 300_000_000, "vms": 2_300_000_000, "data": 1_400_000_000}


class Provenance(TypedDict):
    """Where and with what a case was run, as fields of its row."""

    host: str
    processor: str
    npubench_version: str
    iree_version: str


@cache
def provenance() -> Provenance:
    return Provenance(
        host=platform.node(),
        processor=processor(),
        npubench_version=version("npubench"),
        iree_version=version("iree-base-compiler"),
    )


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


def free_memory() -> int:
    """Within the limits of a container, and of `ulimit -v` and `-d`, once a run is under way."""
    free: int = psutil.virtual_memory().available
    if sys.platform == "win32":
        return free
    import resource

    container = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    limits = {
        "rss": resource.RLIM_INFINITY if container == "max" else int(container),
        "vms": resource.getrlimit(resource.RLIMIT_AS)[0],
        "data": resource.getrlimit(resource.RLIMIT_DATA)[0],
    }
    used = psutil.Process().memory_info()
    for kind, limit in limits.items():
        if limit != resource.RLIM_INFINITY:
            free = min(free, limit - max(getattr(used, kind, 0), LIBRARY_BYTES[kind]))
    return max(0, free)
