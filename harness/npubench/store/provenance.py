"""Where and with what a run was made."""

import platform
from importlib.metadata import version

from npubench.host import processor
from npubench.store.row import SCHEMA_VERSION, Row


def provenance() -> Row:
    return {
        "host": platform.node(),
        "processor": processor(),
        "npubench_version": version("npubench"),
        "iree_version": version("iree-base-compiler"),
        "schema_version": SCHEMA_VERSION,
    }
