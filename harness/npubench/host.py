"""The machine that npubench runs on."""

import platform
import re
import resource
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

import psutil

# A container sees the whole machine's memory, and is killed at this limit.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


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
    """Within the limits of a container, and of `ulimit -v` and `-d`."""
    free: int = psutil.virtual_memory().available
    used = psutil.Process().memory_info()
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if limit != "max":
        free = min(free, int(limit) - used.rss)
    for kind, field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free = min(free, cap - getattr(used, field, 0))
    return max(0, free)
