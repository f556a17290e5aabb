"""How much of the machine, and of the clock, a sweep may take."""

import re
from pathlib import Path

import psutil

from npubench.errors import InputError

# A container sees the whole machine's memory, and is killed at this limit.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+) *(sec|min|[smhd]|$) *"


def jobs_that_fit(jobs: int, bytes_a_job: int) -> int:
    """Half of the free memory is left for the references and for other programs."""
    return max(1, min(jobs, free_memory() // 2 // bytes_a_job))


def free_memory() -> int:
    free: int = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return free if limit == "max" else min(free, int(limit) - psutil.Process().memory_info().rss)


def parse_duration(written: str | float) -> float:
    """In seconds."""
    text = f"{written:f}" if isinstance(written, float) else str(written).strip().lower()
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    # In 1h30, nobody means 30 seconds.
    if seconds <= 0 or (len(parts) > 1 and not parts[-1][1]):
        raise InputError(f"--max-time '{written}': write a time above 0, such as 90s, 45m or 1h30m")
    return seconds
