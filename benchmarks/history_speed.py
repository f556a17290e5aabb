"""How long a year of nightly runs takes to load, to compare and to report, on invented rows.

Usage, from the project's root: python -m benchmarks.history_speed [FOLDER]
It exits with 1 if a limit is passed. With FOLDER, the rows and the page stay there.
"""

import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

import npubench
from npubench.analysis.latest import named_state
from npubench.report.dashboard.page import render
from npubench.store.row import SCHEMA
from tests.analysis.synthetic import Machine
from tests.store.stored_run import STORED

NIGHTS, CASES, SAMPLES = 365, 500, 100
SWITCHES = ("stride_transfer", "subsumption", "fold_waits", "chain_bds")
LIMITS = {"load_results, s": 5, "report, s": 30, "page, MB": 20}


def write_year(folder: Path) -> None:
    """A real row fills the columns that the imaginary machine does not."""
    real = pq.read_table(STORED / "v1").to_pylist()[0]
    variants = list(product((False, True), repeat=len(SWITCHES)))
    keys = [
        real
        | dict(zip(SWITCHES, variants[case % len(variants)], strict=True))
        | {"workload": f"workload {case // len(variants)}", "command": f"{real['command']} {case}"}
        for case in range(CASES)
    ]
    for row in keys:
        row["command"] += "".join(f" --set {switch}={row[switch]}" for switch in SWITCHES)
    template, machine = pa.Table.from_pylist(keys, SCHEMA).to_pandas(), Machine(0, CASES)
    folder.mkdir(parents=True)
    for night in range(NIGHTS):
        machine.levels[night] *= 1.2
        rows = template.assign(**machine.night(night, SAMPLES))
        rows["run_id"] = run_id = f"{rows['timestamp'][0]:%Y%m%d-%H%M%S}-00000000"
        table = pa.Table.from_pandas(rows, SCHEMA).replace_schema_metadata()
        pq.write_table(table, folder / f"{run_id}.parquet", compression="zstd")


def measure(folder: Path) -> bool:
    if not (folder / "results").exists():
        write_year(folder / "results")
    start, processor_start = time.perf_counter(), time.process_time()
    npubench.load_results(folder / "results")
    loaded, processor_loaded = time.perf_counter(), time.process_time()
    size = (folder / "report.html").write_bytes(render(folder / "results").encode())
    figures = loaded - start, time.perf_counter() - loaded, size / 1e6
    loading, reporting = processor_loaded - processor_start, time.process_time() - processor_loaded
    print(f"processor time, s: load_results {loading:.1f}, report {reporting:.1f}")
    for base in ("latest~1", "previous"):
        start = time.process_time()
        named_state(base, "latest", folder / "results", None, across_machines=False)
        print(f"processor time, s: compare {base} latest {time.process_time() - start:.1f}")
    for (name, limit), figure in zip(LIMITS.items(), figures, strict=True):
        print(f"{name}: {figure:.1f} (limit {limit})")
    return all(figure < limit for figure, limit in zip(figures, LIMITS.values(), strict=True))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(0 if measure(Path(sys.argv[1] if len(sys.argv) > 1 else scratch)) else 1)
