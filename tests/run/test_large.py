import resource
import runpy
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

import npubench
from npubench import host, source
from npubench.backends import remembering, simulated
from npubench.cache import cache_dir
from npubench.run import execute
from npubench.toolchains.builtin import Builtin
from npubench.workloads import reader

COPY = {"op": "copy", "shape": 64}
TWO = ("run", "none", "--set", "op=copy", "--set", "shape=[64,128]", "--backend", "sim")


@pytest.fixture
def run(tmp_path):
    return lambda keys=COPY, **flags: npubench.run(
        {"workload": [keys]}, backend="sim", results=tmp_path / "results", **flags
    )


def test_a_rerun_skips_references_and_simulation_and_claims_no_time(run, monkeypatch, caplog):
    first = run()
    monkeypatch.delattr(execute, "make_trials")
    monkeypatch.delattr(simulated, "Machine")
    second = run()
    assert (first.cached[0], second.cached[0]) == (False, True)
    own = ["run_id", "timestamp", "compile_s", "cached"]
    pd.testing.assert_frame_equal(first.drop(columns=own), second.drop(columns=own))
    assert "--no-cache" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        {"cache": False},
        {"seed": 1},
        {"jitter": 1},
        {"repeat_check": 1},
        {"timing_only": True},
        {"profile": "npu1-published"},
        {"set": {"device": "npu4"}},
        {"set": {"dtype": "f32"}},  # the same binary, for another workload
    ],
    ids=str,
)
def test_any_other_input_is_simulated(run, change):
    run()
    assert not run(**change).cached[0]


def test_other_code_or_a_damaged_entry_is_simulated(run, monkeypatch):
    run()
    (entry,) = (cache_dir() / "simulations").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"model", b"mOdel"))
    assert not run().cached[0]
    monkeypatch.setattr(remembering, "simulator_digest", lambda: "edited")
    assert not run().cached[0]


def test_code_that_was_edited_after_it_was_loaded_neither_uses_nor_fills_the_cache(
    run, monkeypatch, tmp_path, caplog
):
    run()
    entries = set(cache_dir().glob("*s/*"))
    (checkout := tmp_path / "checkout").mkdir()
    monkeypatch.setattr(source, "files", lambda package: checkout)
    (checkout / ".#passes.py").symlink_to("an editor's lock")
    assert run().cached[0]
    (checkout / "passes.py").write_text("edited")
    assert not run().cached[0]
    assert run({**COPY, "columns": 1}, seed=1).status[0] == "ok"
    assert set(cache_dir().glob("*s/*")) == entries
    assert "edited after Python loaded it" in caplog.text


def test_what_failed_or_was_not_checked_is_not_remembered(run, monkeypatch):
    run({"shape": "13x19x17", "dtype": "i8", "kernel_repeats": 0})
    run(timing_only=True)
    monkeypatch.setattr(
        simulated.Machine, "launch", lambda self, buffers: self.time([b.size for b in buffers])
    )
    assert run().status[0] == "mismatch"
    assert not list(cache_dir().glob("simulations/*"))


@pytest.mark.parametrize(("free_jobs", "jobs"), [(0.5, 1), (3, 3), (100, 8)])
def test_jobs_are_bounded_by_memory(run, monkeypatch, free_jobs, jobs):
    a_job = 5 * 64 * 4  # two inputs, two buffers and the poison
    monkeypatch.setattr(execute, "free_memory", lambda: int(2 * a_job * free_jobs))
    real, sizes = simulated.ThreadPoolExecutor, []
    monkeypatch.setattr(simulated, "ThreadPoolExecutor", lambda n: sizes.append(n) or real(n))
    run(jobs=8)
    assert sizes == [jobs]


def test_a_case_that_memory_cannot_hold_with_its_padding_costs_its_row_alone(run, monkeypatch):
    monkeypatch.setattr(execute, "free_memory", lambda: 10**8)
    padded = {"shape": "1x1x1048576", "grid": "4x4", "tile": "64x64x32"}
    rows = run({**padded, "shape": ["1x1x1048576", "1x1x32"]})
    assert rows.status.tolist() == ["error", "ok"]
    assert "about 1.1 GB of memory, and 100.0 MB is free" in rows.detail[0]
    assert 2**30 < run(padded, dry_run=True).memory_bytes[0] < 2**31


def test_a_limit_on_the_address_space_counts(monkeypatch):
    cap = psutil.Process().memory_info().vms + 3 * 10**9
    limits = {resource.RLIMIT_AS: (cap, cap)}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: limits.get(kind, (-1, -1)))
    assert 0 < host.free_memory() <= 3.1 * 10**9


def test_free_memory_needs_no_module_that_windows_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.setattr(sys, "platform", "win32")
    assert runpy.run_path(host.__file__)["free_memory"]() > 0


def test_a_cached_run_compiles_nothing_until_the_source_changes(run, monkeypatch):
    def compiles(**flags):
        calls.clear()
        rows = run({"op": "copy", "shape": 4096, "columns": [1, 2]}, **flags)
        return len(calls), rows[["binary_hash", "control_words", "is_default", "columns"]].to_dict()

    real, calls = Builtin.build, []
    monkeypatch.setattr(Builtin, "build", lambda *given: calls.append(1) or real(*given))
    count, rows = compiles()
    assert count == 3  # the default too
    assert compiles() == (0, rows)
    assert compiles(cache=False) == (3, rows)
    assert compiles(seed=1) == (2, rows)
    monkeypatch.setattr("npubench.toolchains.remembering.source_digest", lambda *_: "edited")
    assert compiles() == (3, rows)


def test_a_container_has_only_its_own_memory(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("1000000\n")
    monkeypatch.setattr(host, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    assert host.free_memory() < 1_000_000


def test_a_dry_run_counts_without_parsing_or_writing(cli, monkeypatch):
    monkeypatch.setenv("NPUBENCH_CACHE", "cache")
    monkeypatch.delattr(reader, "parse")
    done = cli(*TWO, "--set", "columns=1,2,4", "--dry-run", "--output", "out/rows.csv")
    count, time, disk, memory = done.out.splitlines()
    assert (done.status, count) == (0, "6 cases of 2 workloads")
    assert (time[:5], disk[:5], memory[:7]) == ("Time:", "Disk:", "Memory:")
    assert not list(Path().iterdir())


def test_the_estimate_follows_the_work(run):
    def seconds(shape, **flags):
        keys = {"shape": shape, "depth_ab": [1, 2]}
        return run(keys, dry_run=True, **{"jobs": 1, **flags}).seconds[0]

    large = "4096x4096x4096"
    assert seconds("64x64x64") < seconds(large, jobs=2) < seconds(large)
    assert seconds("100000x1x1x1") > 3 * seconds("1x1x100000")
    assert seconds(large, timing_only=True) < seconds(large) < seconds(large, repeat_check=9)


def test_filters_and_shards_pick_the_rows(cli):
    def shapes(*flags):
        assert cli(*TWO, "--timing-only", "--output", "rows.parquet", *flags).status == 0
        return pd.read_parquet("rows.parquet")["shape"].tolist()

    assert shapes("--filter", "copy", "--filter", "shape!=64") == ["128"]
    assert sorted(shapes("--shard", f"{i}/3") for i in (1, 2, 3)) == [[], ["128"], ["64"]]
    done = cli(*TWO, "--filter", "dtype=bf16")
    assert (done.status, "matches none of the 2 cases" in done.err) == (2, True)
