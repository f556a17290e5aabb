"""Makes the run that every later release must open: python -m tests.store.stored_run

Each schema version has a folder of its own. Once a version is released, leave its folder alone.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import npubench
from npubench.store.migrations import SCHEMA_VERSION
from npubench.store.row import to_table

STORED = Path(__file__).with_name("stored")
MATRIX = {
    "workload": [
        {"op": "matmul", "shape": "64x64x64", "dtype": "i8", "subsumption": [False, True]},
        {"op": "matmul", "shape": "512x512x512", "dtype": "i8", "tile": "512x512x512"},
        {"op": "pack", "shape": "64x64", "inner_tiles": "8x8", "dtype": "i32", "name": "é"},
    ]
}
ANONYMOUS = {"host": "runner", "processor": "a processor"}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        npubench.run(MATRIX, backend="sim", results=scratch)
        (saved,) = Path(scratch).glob("*.parquet")
        rows = [row | ANONYMOUS for row in pq.read_table(saved).to_pylist()]
    folder = STORED / f"v{SCHEMA_VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    pq.write_table(to_table(rows), folder / "run.parquet", compression="zstd")
