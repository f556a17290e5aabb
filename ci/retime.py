"""Times an earlier revision's binaries with today's model, for a change that touches the model.

RESULTS holds two runs, by that revision and by this one. The first gets today's latencies, or none
where today's simulator cannot time its binary. ci/pull-request.sh calls this.
"""

import argparse
import json
import math
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

import npubench
from npubench.errors import InputError
from npubench.matrix.keys import PATH_KEYS, applicable_keys
from npubench.store.export import export

# A binary of ours says these itself.
_IN_THE_BINARY = {"toolchain", "name", "device", "tile", "block", "block_order", "kernel"}
_OF_THE_MODEL = ["latency_us", "timing_profile", "model_error", "ratio_error"]
_FROM_THE_LATENCY = ["samples_us", "spread_us", "gops", "gb_per_s", "share_of_roof"]


def compile_cases(words: Sequence[str], out: Path, package: str | None = None) -> None:
    environment = os.environ | ({"PYTHONPATH": package} if package else {})
    command = ["npubench", "compile", *words, "--out", str(out)]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False)


def latency_of(design: Path, profile: str | None) -> float:
    """NaN if it cannot be timed."""
    try:
        keys = json.loads((design / "case.json").read_text())
        wanted = applicable_keys(keys["op"], "prebuilt") - _IN_THE_BINARY - {*PATH_KEYS}
        workload = {name: value for name, value in keys.items() if name in wanted}
        workload |= {"xclbin": str(design / "design.xclbin"), "insts": str(design / "insts.bin")}
        rows = npubench.run(
            {"workload": [workload]},
            backend="sim",
            timing_only=True,
            profile=profile,
            results=design / "results",
        )
    except (OSError, InputError):
        return math.nan
    return float(rows["latency_us"].iloc[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("results", type=Path)
    parser.add_argument("package", help="the folder that holds the earlier npubench")
    parser.add_argument("matrix")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--device")
    parser.add_argument("--profile")
    given, _ = parser.parse_known_args()

    runs = [rows for _, rows in npubench.load_results(given.results).groupby("run_id", sort=False)]
    if len(runs) != 2:
        return  # compare says what is lacking
    base, new = (rows.set_index(["case_id", "compiler"]) for rows in runs)
    new = new.reindex(base.index)
    is_ok = (base["status"] == "ok") & (new["status"] == "ok")
    is_changed = is_ok & (base["binary_hash"] != new["binary_hash"])
    # The same bytes take the same time.
    base.loc[is_ok, _OF_THE_MODEL] = new.loc[is_ok, _OF_THE_MODEL]
    base.loc[is_ok, _FROM_THE_LATENCY] = None

    if changed := list(base.index[is_changed]):
        words = [given.matrix, *(f"--set={setting}" for setting in given.set)]
        words += [f"--device={given.device}"] if given.device else []
        words += [f"--case={case_id}" for case_id, _ in changed]
        with TemporaryDirectory() as scratch:
            earlier, today = Path(scratch, "earlier"), Path(scratch, "today")
            compile_cases(words, earlier, given.package)
            compile_cases(words, today)
            for case in changed:
                old, now = (latency_of(side / case[0], given.profile) for side in (earlier, today))
                # Today's binary shows whether being timed from files changes anything.
                is_faithful = math.isclose(now, base["latency_us"][case])
                base.loc[case, "latency_us"] = old if is_faithful else math.nan

    table = pa.Table.from_pandas(base.reset_index(), preserve_index=False)
    export(table, given.results / f"{base['run_id'].iloc[0]}.parquet")


if __name__ == "__main__":
    main()
