"""Fails if a binary, a count or a modelled latency differs from results/_baseline.csv.

With --accept it rewrites that file from today's compiler and simulator instead.
"""

import argparse
import os
import sys
from difflib import unified_diff
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import npubench
from npubench.npu.device import DEVICES
from npubench.status import FAILURES

ROOT = Path(__file__).resolve().parent.parent
# Nothing of the host or the time, so the file changes only with the compiler or the model.
COLUMNS = [
    *("case_id", "workload", "device", "status", "instructions", "control_words", "shim_tasks"),
    *("binary_hash", "latency_source", "timing_profile", "latency_us"),
]


def todays_table(matrix: str) -> str:
    with TemporaryDirectory() as scratch:
        os.environ["PEANO_INSTALL_DIR"] = scratch  # an installed Peano would change the bytes
        flags = {"backend": "sim", "timing_only": True, "results": scratch}
        rows = pd.concat(
            npubench.run(matrix, set={"device": device}, profile=device, **flags)
            for device in DEVICES
        )
    failed = rows[rows["status"].isin(FAILURES)]
    if len(failed):
        sys.exit("\n".join(failed["case_id"] + ": " + failed["detail"]))
    return rows.to_csv(columns=COLUMNS, index=False, lineterminator="\n", float_format="%.3f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept", action="store_true", help="record today's figures")
    parser.add_argument("--matrix", default="baseline")
    parser.add_argument("--baseline", type=Path, default=ROOT / "results" / "_baseline.csv")
    arguments = parser.parse_args()

    today = todays_table(arguments.matrix)
    if arguments.accept:
        arguments.baseline.parent.mkdir(exist_ok=True)
        arguments.baseline.write_text(today)
        print(f"{arguments.baseline} holds today's figures. Commit it with the change.")
        return
    sides = arguments.baseline.read_text().splitlines(), today.splitlines()
    if changes := list(unified_diff(*sides, "baseline", "today", lineterm="", n=0)):
        print(",".join(COLUMNS), *changes, sep="\n")
        sys.exit("The figures differ from the baseline. To accept them: make baseline")
    print(f"All {len(sides[1]) - 1} cases have the baseline's bytes, counts and modelled latency.")


if __name__ == "__main__":
    main()
