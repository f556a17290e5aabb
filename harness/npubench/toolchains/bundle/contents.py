"""The files of one design."""

import json

from npubench.matrix.keys import cells
from npubench.text import spell_shape
from npubench.toolchains.building import Built
from npubench.toolchains.bundle.hosts import host_programs
from npubench.toolchains.bundle.manifest import INSTS_FILE, XCLBIN_FILE, manifest_of

CASE_FILE = "case.json"


def bundle_files(built: Built, commit: str | None) -> dict[str, bytes]:
    artifact, manifest = built.artifact, manifest_of(built)
    description = {
        "case_id": built.case.case_id,
        "compiler": built.case.label,
        "commit": commit,
        **cells(artifact.keys),
        "padded_shape": spell_shape(artifact.padded_shape),
        "runnable": artifact.runnable,
        "binary_hash": artifact.binary_hash,
    }
    return {
        CASE_FILE: _as_json(description),
        XCLBIN_FILE: artifact.xclbin,
        INSTS_FILE: artifact.insts,
        "manifest.json": _as_json(manifest),
        **host_programs(built, manifest),
    }


def _as_json(document: object) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"
