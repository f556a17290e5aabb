import shlex
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npubench.analysis.ranking import patterns
from npubench.report.terminal import print_run
from npubench.store.row import to_frame, to_table

VARIED = {"l2_layout": ["linear", "padded", "xor"], "depth_c": ["1", "2"], "l2_k": ["8", "16"]}


def row(latency_us, **columns):
    return {
        "run_id": "run",
        "workload": "matmul 8x8x8",
        "device": "npu1",
        "status": "ok",
        "detail": "",
        "latency_source": "model",
        "model_error": 0.3,
        "ratio_error": 0.1,
        "latency_us": latency_us,
        "binary_hash": str(latency_us),
        "instructions": 10,
        "control_words": 60,
        "is_default": False,
        **columns,
    }


@pytest.fixture
def report(capsys):
    def lines(*rows):
        print_run(to_frame(to_table(rows)), Path("results"))
        printed = capsys.readouterr().out.splitlines()
        assert max(map(len, printed)) <= 100
        return [" ".join(line.split()) for line in printed]

    return lines


def test_ranks_ties_twins_and_ratios(report):
    lines = report(
        row(300.0, l2_k=64, subsumption=False),
        row(100.0, l2_k=32, subsumption=True),
        row(100.0, l2_k=32, subsumption=False),
        row(105.0, l2_k=64, subsumption=True, is_default=True),
    )
    assert lines[1:7] == [
        "l2 modelled ratio to",
        "rank k subsumption latency us instructions words default",
        lines[3],
        "1= 32 any 100.0 10 60 tie 0.95",
        "1= 64 true 105.0 10 60 default 1.00",
        "3 64 false 300.0 10 60 2.86",
    ]


def test_twins_that_need_a_second_line_say_so(report):
    lines = report(row(9.0, l2_k=8, depth_c=1), row(9.0, l2_k=16, depth_c=2))
    assert lines[4:6] == ["1 8 1 9.0 10 60 1.00", "16 2 same bytes"]


def test_ties_do_not_chain(report):
    lines = report(*(row(100.0 + 8 * step, l2_k=step) for step in range(3)))
    assert [line.split()[0] for line in lines[4:7]] == ["1=", "1=", "3"]
    assert "No default variant is ok here, so ratios are to the fastest." in lines


def test_reasons_and_the_scalar_note(report):
    illegal = {"status": "illegal", "detail": "L1 holds 64 KiB"}
    lines = report(
        row(9.0, depth_c=1, kernel="scalar"),
        row(None, depth_c=8, **illegal),
        row(None, depth_c=9, **illegal),
    )
    assert lines[lines.index("illegal (2): L1 holds 64 KiB") + 1] == "depth_c=8|9"
    assert any("hides every DMA effect" in line for line in lines)


def test_a_long_command_can_still_be_pasted(report):
    words = ["npubench", "run", "none", *["--set", "name=it's a name"] * 9]
    lines = report(row(None, status="mismatch", detail="wrong", command=shlex.join(words)))
    start = lines.index("Reproduce with:") + 1
    pasted = "\n".join(lines[start : lines.index("", start)])
    assert shlex.split(pasted.replace("\\\n", "")) == words


def test_a_path_longer_than_a_line_can_still_be_pasted(capsys):
    words = ["npubench", "run", "--set", "mlir=/" + "it's a folder/" * 20, "--seed", "0"]
    failed = row(None, status="error", detail="wrong", command=shlex.join(words))
    print_run(to_frame(to_table([failed])), Path("results"))
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 100
    joined = printed.replace("\\\n", "").splitlines()
    assert shlex.split(next(line for line in joined if "npubench" in line)) == words


def test_many_keys_and_many_variants_fit(report):
    switches = ["stride_transfer", "subsumption", "fold_waits", "chain_bds"]
    rows = [
        row(
            1e6 * (number + 1),
            **dict(zip(switches, values, strict=False)),
            tile=values[4],
            kernel=values[5],
            is_default=number == 63,
        )
        for number, values in enumerate(
            product(*[(False, True)] * 4, ("32x32x32", "64x64x64"), ("vector", "iron_peano_bfp16"))
        )
    ]
    lines = report(*rows)
    assert "23 slower binaries are in the saved rows." in lines
    assert any(line.endswith("64,000,000.0 10 60 default 1.00") for line in lines)


def test_names_stay_text(report):
    assert report(row(1.0, workload="[red]:smile:\x1b[2J"))[0] == r"[red]:smile:\x1b[2J on npu1"
    lines = report(*(row(n, workload="a\nb", insts=f"[b]\x1b[{n}J") for n in (1.0, 2.0)))
    assert lines[0] == r"a\nb on npu1" and r"[b]\x1b[1.0J" in lines[4]


@given(st.sets(st.sampled_from(list(product(*VARIED.values()))), min_size=1))
def test_patterns_cover_each_variant_once_and_no_other(variants):
    rows = [dict(zip(VARIED, variant, strict=True)) for variant in variants]
    covered = []
    for pattern in patterns(rows, VARIED):
        cells = zip(pattern, VARIED.values(), strict=True)
        covered += product(*(every if cell == "any" else cell.split("|") for cell, every in cells))
    assert sorted(covered) == sorted(variants)


def measured(*samples_us, **columns):
    figures = {"latency_source": "measured", "model_error": None, "samples_us": samples_us}
    return row(samples_us[len(samples_us) // 2], **figures, **columns)


def test_ties_go_by_the_error_of_a_ratio_and_both_errors_are_shown(report):
    def text(**errors):
        rows = (row(us, l2_k=int(us), is_default=us == 100, **errors) for us in (100.0, 120.0))
        return "\n".join(report(*rows))

    assert "tie 1.20" not in text() and "30% for a latency, and 10% for a ratio" in text()
    assert "tie 1.20" in text(ratio_error=None)  # as the first release stored it


def test_measured_and_modelled_never_share_a_ranking(report):
    lines = report(
        measured(199.0, 200.0, 203.0, l2_k=8, predicted_us=150.0),
        measured(202.0, 204.0, 205.0, l2_k=16),
        measured(209.0, 210.0, 211.0, l2_k=32, predicted_us=160.0),
        row(50.0, l2_k=64),
    )
    assert [line for line in lines if line[:1].isdigit()][:4] == [
        "1 64 50.0 10 60 1.00",
        "1= 8 200.0 150.0 10 60 1.00",
        "1= 16 204.0 - 10 60 tie 1.02",
        "3 32 210.0 160.0 10 60 1.05",
    ]


def test_measurements_of_the_same_bytes_are_pooled(report):
    twins = {"binary_hash": "same", "is_default": True}
    lines = report(measured(1.0, 2.0, 3.0, l2_k=8, **twins), measured(7.0, 9.0, l2_k=16, **twins))
    assert "1 any 3.0 - 10 60 default 1.00" in lines


@pytest.mark.parametrize("launches", [("a", "b"), (None, None)], ids=["new rows", "stored rows"])
def test_equal_bytes_that_are_launched_differently_are_not_pooled(report, launches):
    same = {"binary_hash": "same", "compiler": "prebuilt"}
    lines = report(
        row(21_510.0, case_id="1", kernel="scalar", launch_hash=launches[0], **same),
        row(613.0, case_id="2", kernel="iron_peano", launch_hash=launches[1], **same),
    )
    assert "1 iron_peano 613.0 10 60 1.00" in lines
    assert "2 scalar 21,510.0 10 60 35.09" in lines


RATED = {"gops": 2000.0, "gb_per_s": 5.0, "share_of_roof": 0.25, "shape": "8x8x6"}


def test_workloads_with_one_variant_share_a_table(report):
    lines = report(
        row(9.0, workload="first", **RATED, padded_shape="8x8x8"),
        row(7.0, workload="second", gb_per_s=1.5, detail="a remark"),
        row(None, workload="third", status="illegal", detail="a rule"),
    )
    assert lines[0] == "2 workloads on npu1"
    assert lines[4:7] == [
        "1 first, padded to 8x8x8 9.0 2,000 GOP/s 25% 60",
        "2 second 7.0 1.5 GB/s - 60",
        "2: a remark",
    ]
    assert lines[lines.index("third on npu1") + 1] == "illegal (1): a rule"


def test_layouts_are_ranked_together_with_their_rates_and_padding(report):
    transposed = {"workload": "matmul 8x8x8, b_layout col", "b_layout": "col"}
    lines = report(
        row(5.0, **transposed, **RATED, is_default=True, padded_shape="8x8x8"),
        row(10.0, b_layout="row", **RATED, is_default=True, padded_shape="8x8x6"),
    )
    assert lines[0] == "matmul 8x8x8 on npu1"
    assert lines[4:8] == [
        "1 col 5.0 2,000 25% 10 60 0.50",
        "2 row 10.0 2,000 25% 10 60 default 1.00",
        "Padded by the host to 8x8x8, 1.33 times the size:",
        "b_layout=col",
    ]


def test_a_sweep_of_several_workloads_ends_with_the_effects(report):
    variants = product("ab", (False, True))
    rows = (row(9.0 - on, workload=w, chain_bds=on, case_id=f"{w}{on}") for w, on in variants)
    assert "chain_bds 0.89 0.89 to 0.89 2 gains most: a" in report(*rows)


def test_the_table_says_where_the_cores_work_is_assumed(report):
    sampled, assumed = row(100.0, core_check="sampled"), row(200.0, core_check="assumed")
    assert not any("assumed" in line for line in report(sampled))
    assert "The cores' work is assumed: no machine code was run." in report(assumed)
    mixed = report(sampled, assumed)
    assert "200.0" in mixed[mixed.index("assumed") - 1]
