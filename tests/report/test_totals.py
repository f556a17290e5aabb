"""The total of a model."""

import re

import pytest
from rich.console import Console

import npubench
from npubench.report.totals import model_totals
from tests.workloads.mlir_text import matmuls


def row(part, count, latency_us, **more):
    return {
        **{"part_of": "net", "part": part, "parts": 2, "workload": f"net: w{part}"},
        **{"device": "npu4", "compiler": "builtin", "latency_source": "model", "dtype": "bf16"},
        **{"status": "ok", "is_default": True, "kernel_repeats": 1, "left_out": None},
        **{"count": count, "latency_us": latency_us, "binary_hash": str(part)},
        **{"kernel": "native", **more},
    }


def shown(*rows):
    console = Console(width=100)
    with console.capture() as capture:
        for part in model_totals(rows):
            console.print(part)
    return re.sub(" +", " ", capture.get())


def test_counts_weigh_the_default_variants():
    faster = row(1, 9, 50, is_default=False)
    no_arithmetic = row(1, 9, 1, is_default=False, kernel_repeats=0)
    text = shown(faster, no_arithmetic, row(1, 9, 100), row(2, 2, 50))
    assert "w1 9 100.0 900.0 90.0%\nw2 2 50.0 100.0 10.0%\ntotal 11 1,000.0 100.0%" in text
    assert "With the fastest variant of each workload: 550.0 us, modelled." in text
    assert "lacks" not in text and "measured" not in text


def test_a_total_names_block_floating_point():
    coarse = {"kernel": "native_bfp16"}
    text = shown(row(1, 1, 100, **coarse), row(2, 1, 100, kernel="vector_bfp16"))
    assert "w1 (as bfp16) 1 100.0" in text and "total (as bfp16) 2 200.0" in text
    text = shown(row(1, 1, 100), row(1, 1, 60, is_default=False, **coarse), row(2, 1, 100))
    assert "total 2 200.0" in text and "160.0 us (partly as bfp16), modelled" in text


def test_switches_are_bounded_by_the_rarer_designs():
    text = shown(row(1, 9, 100), row(2, 2, 50))
    assert "not in the total: up to 11,200 us" in text and "1 to 4" in text
    assert "Switching designs: none" in shown(row(1, 9, 100), row(2, 2, 100, binary_hash="1"))


@pytest.mark.parametrize("others", [[], [row(2, 2, None, status="illegal")]])
def test_a_total_that_lacks_a_workload_says_so(others):
    text = shown(row(1, 9, 100), *others)
    assert "incomplete total 9 900.0" in text and "lacks 1 of the 2 workloads" in text


def test_measured_and_modelled_are_never_added():
    text = shown(row(1, 9, 100), row(2, 2, 50, latency_source="measured"))
    assert text.count("incomplete total") == 2 and "1,000" not in text


def test_each_type_has_its_total():
    text = shown(row(1, 1, 100), row(1, 1, 60, dtype="i8"), row(2, 1, 7, dtype="i32"))
    assert re.findall(r"Total of net in (\w+)", text) == ["bf16", "i8"]
    assert re.findall(r"\ntotal 2 (\S+)", text) == ["107.0", "67.0"]


@pytest.mark.slow
def test_a_run_ends_with_the_total_of_its_rows(cli, tmp_path):
    text = matmuls((8, 8, 8), (8, 16, 8), (8, 8, 8), dtype="f32", sums="f32")
    (tmp_path / "net.mlir").write_text(text)
    out = cli("run", "net.mlir", "--set", "retype=i8", "--timing-only").out
    rows = npubench.load_results()
    assert sorted(rows["count"]) == [1, 2] and set(rows.dtype) == {"i8"}
    assert re.search(rf"\ntotal +3 +{(rows['count'] * rows.latency_us).sum():,.1f} ", out)
    assert "lacks 1 of" in cli("run", "net.mlir", "--set", "shape=8x8x8", "--timing-only").out
