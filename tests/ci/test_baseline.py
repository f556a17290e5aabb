import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[2] / "ci" / "baseline.py"


@pytest.mark.slow
def test_the_gate_shows_each_figure_that_differs_until_it_is_accepted(tmp_path):
    matrix, baseline = tmp_path / "m.toml", tmp_path / "b.csv"
    matrix.write_text('[[workload]]\nop = "copy"\nshape = ["64x64", "64x128"]\n')
    command = [sys.executable, SCRIPT, "--matrix", matrix, "--baseline", baseline]
    subprocess.run([*command, "--accept"], check=True, capture_output=True)
    rows = pd.read_csv(baseline, dtype=str)
    for row, column in enumerate(("instructions", "binary_hash", "latency_us")):
        rows.loc[row, column] += "1"
    rows.to_csv(baseline, index=False)
    finished = subprocess.run(command, capture_output=True, text=True)
    shown = [case for case in rows.case_id if f"+{case}" in finished.stdout]
    assert (finished.returncode, shown) == (1, list(rows.case_id[:3]))
