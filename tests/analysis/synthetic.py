"""Seeded nights of an imaginary NPU, with the kinds of noise in iree-amd-aie's history."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from npubench.store.migrations import SCHEMA_VERSION
from npubench.store.row import to_table

START = datetime(2025, 1, 1, tzinfo=UTC)
SECOND_MODE = 1.26


def row(night, case_id, latency_us=100.0, **columns):
    return {
        "run_id": f"night{night:03}",
        "timestamp": START + timedelta(days=night),
        "commit": f"c{night:03}abc",
        "case_id": case_id,
        "compiler": "builtin",
        "backend": "xrt",
        "latency_source": "measured",
        "host": "runner",
        "status": "ok",
        "latency_us": latency_us,
        "instructions": 40,
        "control_words": 300,
        "schema_version": SCHEMA_VERSION,
        **columns,
    }


def modelled(night, case_id, latency_us=100.0, **columns):
    source = {"backend": "sim", "latency_source": "model", "timing_profile": "npu1"}
    return row(night, case_id, latency_us, **source | columns)


def save(folder, rows):
    """As one finished run's file."""
    folder.mkdir(exist_ok=True, parents=True)
    pq.write_table(to_table(rows), folder / f"{rows[0]['run_id']}.parquet")


class Machine:
    """Case 0 is quiet. A fifth of the others have two modes, and any of them may spike."""

    def __init__(self, seed, cases=200, spike_rate=0.002):
        self.spike_rate = spike_rate
        self.random = random = np.random.default_rng(seed)
        self.ids = [f"case{number}" for number in range(cases)]
        self.levels = np.exp(random.uniform(np.log(150), np.log(50_000), cases))
        self.noise = np.exp(random.uniform(np.log(0.001), np.log(0.04), cases))
        self.slow_share = np.where(random.random(cases) < 0.2, random.uniform(0.1, 0.9, cases), 0)
        self.noise[0], self.slow_share[0] = 0.008, 0

    def latencies(self):
        random, cases = self.random, len(self.ids)
        modes = np.where(random.random(cases) < self.slow_share, SECOND_MODE, 1)
        spikes = np.where(random.random(cases) < self.spike_rate, random.uniform(1.2, 4, cases), 1)
        spikes[0] = 1
        return self.levels * modes * spikes * np.exp(random.normal(0, self.noise))

    def night(self, night, samples=30):
        scatter = self.random.normal(0, 2 * self.noise[:, None], (len(self.ids), samples))
        timed = self.latencies()[:, None] * np.exp(scatter)
        cases = {"case_id": self.ids, "binary_hash": self.ids, "samples_us": list(timed)}
        return pd.DataFrame(row(night, None, np.median(timed, axis=1)) | cases)


def slowed(rows, factor, **columns):
    """With case 0 slower."""
    rows = rows.copy()
    rows.loc[0, "latency_us"] *= factor
    rows["samples_us"] = [rows.samples_us[0] * factor, *rows.samples_us[1:]]
    for column, value in columns.items():
        rows.loc[0, column] = value
    return rows
