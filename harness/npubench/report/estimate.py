"""What `run --dry-run` prints."""

import pandas as pd
from rich.filesize import decimal

from npubench.host import LIBRARY_BYTES, free_memory
from npubench.text import counted


def estimate_lines(estimate: "pd.Series[float]") -> list[str]:
    size = f"{counted(estimate['cases'], 'case')} of {counted(estimate['workloads'], 'workload')}"
    if not estimate["cases"]:
        return [size]
    free = free_memory() + LIBRARY_BYTES["rss"]
    results, peak, cache, memory = (
        decimal(int(estimate[f"{k}_bytes"])) for k in ("result", "peak", "cache", "memory")
    )
    shortage = f", and only {decimal(free)} is free" if estimate["memory_bytes"] > free else ""
    return [
        size,
        f"Time: roughly {_duration(estimate['seconds'])} on one machine, with an empty cache",
        f"Disk: roughly {results} of results ({peak} until the run ends), and {cache} of cache",
        f"Memory: roughly {memory} for the largest case{shortage}",
    ]


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
