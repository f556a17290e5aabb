"""Where and with what a run was made."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from npubench.results.schema import SCHEMA_VERSION, Row


def provenance() -> Row:
    return {
        "host": platform.node(),
        "processor": _processor(),
        "npubench_version": version("npubench"),
        "iree_version": version("iree-base-compiler"),
        "schema_version": SCHEMA_VERSION,
    }


def _processor() -> str:
    # On Linux the platform module gives only the architecture, which tells no two NPU hosts apart.
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.processor()
