"""How often `compare` fails unchanged code, and catches a 10% slowdown of one quiet case.

Usage, from the project's root: python -m benchmarks.gate_trials [--trials N]
"""

import argparse

import pandas as pd

from npubench.analysis.comparison import compare
from npubench.store.tables import complete
from tests.analysis.synthetic import Machine, slowed

# Earlier nights, what the tables say about the 200 binaries, and the share of runs that spike.
SETTINGS = [
    (0, "identical", 0.002),
    (20, "identical", 0.002),
    (20, "all changed", 0.0),
    (20, "all changed", 0.002),
    (0, "unknown", 0.0),
]


def trial(seed: int, nights: int, binaries: str, spike_rate: float = 0.002) -> tuple[bool, bool]:
    """Whether unchanged code failed, and whether the slowdown was caught."""
    machine = Machine(seed, spike_rate=spike_rate)
    *past, new = (machine.night(night) for night in range(nights + 2))
    if binaries == "all changed":
        new["binary_hash"] = "rebuilt"
    sides = [pd.concat(past), past[-1], new, slowed(new, 1.1, binary_hash="edited")]
    dropped = ["binary_hash"] * (binaries == "unknown")
    history, base, same, slower = (complete(side.drop(columns=dropped)) for side in sides)
    failed = any(finding.regression for finding in compare(base, same, history))
    caught = any(f.regression and f.case_id == "case0" for f in compare(base, slower, history))
    return failed, caught


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=60)
    trials = parser.parse_args().trials
    for setting in SETTINGS:
        failed, caught = pd.DataFrame([trial(seed, *setting) for seed in range(trials)]).sum()
        print(f"{setting}: of {trials} trials, {failed} failed, {caught} caught", flush=True)


if __name__ == "__main__":
    main()
