"""How often `compare` fails unchanged code, and catches a 10% slowdown of one quiet case.

Usage, from the project's root: python -m benchmarks.gate_trials [--trials N]
"""

import argparse

import pandas as pd

from npubench.results.comparison import compare
from npubench.results.tables import complete
from tests.results.synthetic import Machine, slowed

# Earlier nights, and what the tables say about the binaries of the 200 cases.
SETTINGS = [
    (0, "identical"),
    (5, "identical"),
    (20, "identical"),
    (20, "all changed"),
    (20, "unknown"),
    (0, "unknown"),
    (0, "all changed"),
]


def trial(seed: int, nights: int, binaries: str) -> tuple[bool, bool]:
    """Whether unchanged code failed, and whether the slowdown was caught."""
    machine = Machine(seed)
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
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    for nights, binaries in SETTINGS:
        outcomes = pd.DataFrame([trial(seed, nights, binaries) for seed in range(trials)])
        failed, caught = outcomes.mean()
        print(f"{nights:2} nights, binaries {binaries:11}: fails {failed:.0%}, caught {caught:.0%}")


if __name__ == "__main__":
    main()
