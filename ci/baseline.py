"""Fails if the compiler emits more instructions than results/_baseline.csv records.

With --accept it rewrites that file from today's compiler instead.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import npubench
from npubench.cli import main as command_line
from npubench.status import FAILURES

ROOT = Path(__file__).resolve().parent.parent
# Nothing of the host, the time or the timing model, so the file changes only with the compiler.
COLUMNS = ["case_id", "workload", "device", "status", "instructions", "control_words", "shim_tasks"]
GATES = "instructions,control_words,shim_tasks,status,missing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept", action="store_true", help="record today's counts")
    parser.add_argument("--matrix", default="baseline")
    parser.add_argument("--baseline", type=Path, default=ROOT / "results" / "_baseline.csv")
    arguments = parser.parse_args()

    with TemporaryDirectory() as scratch:
        rows = npubench.run(arguments.matrix, backend="sim", timing_only=True, results=scratch)
        failed = rows[rows["status"].isin(FAILURES)]
        if len(failed):
            sys.exit("\n".join(failed["case_id"] + ": " + failed["detail"]))
        today = arguments.baseline if arguments.accept else Path(scratch, "today.csv")
        today.parent.mkdir(exist_ok=True)
        rows.to_csv(today, columns=COLUMNS, index=False, lineterminator="\n")
        if arguments.accept:
            print(f"{today} now holds {len(rows)} cases. Commit it with the change.")
            return
        if today.read_text() != arguments.baseline.read_text():
            print("The counts differ from the baseline. To accept them: make baseline", flush=True)
        command_line(
            ["compare", str(arguments.baseline), str(today), "--gate", GATES, "--results", scratch]
        )


if __name__ == "__main__":
    main()
