from pathlib import Path

import pandas as pd
import pytest

from npubench import load_results

HEADER = "Commit,Date,Test Path,Test,Checks,Latency (mean),Latency (median),TPS (mean)\n"
NIGHT = (
    "aaa,2026-01-25 10:00:00,gemm/test.py::test_gemm,M_256-m_64,5/5,410.5,400.25,\n"
    "aaa,2026-01-25 10:00:00,gemm/test.py::test_gemm,M_512-m_64,0/5,,,\n"
    "aaa,2026-01-25 10:00:00,gelu/test.py::test_gelu,M_256-m_64,4/5,7.5,7.5,\n"
    "aaa,2026-01-25 10:00:00,n/a,llama,5/5,,,4.2\n"
)
LATER = "bbb,2026-01-26 10:00:00,gemm/test.py::test_gemm,M_256-m_64,5/5,900.0,800.0,\n"
GEMM = "gemm/test.py::test_gemm[M_256-m_64]"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeffResults\r\n\r\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".2", ",2").replace(".5", ",5"),
        lambda text: text.replace("2026-01-25", "25/01/2026").replace("Test Path", "TEST_PATH"),
    ],
)
def test_tests_become_measured_rows(cli, saved):
    assert "1 run added" in cli("import", write("tests.csv", saved(HEADER + NIGHT))).out
    rows = load_results().set_index("case_id")
    assert rows.status.to_dict() == {
        GEMM: "ok",
        "gemm/test.py::test_gemm[M_512-m_64]": "error",
        "gelu/test.py::test_gelu[M_256-m_64]": "error",
        "llama": "skipped",
    }
    assert rows.latency_us.dropna().to_dict() == {GEMM: 400.25}
    assert sorted(rows.failures) == [0, 0, 1, 5] and set(rows.checks) == {5}
    assert set(rows.timestamp) == {pd.Timestamp("2026-01-25 10:00", tz="UTC")}
    assert set(rows.latency_source + rows.compiler + rows.commit) == {"measuredIRONaaa"}


@pytest.mark.slow
def test_overlapping_files_join_and_devices_stay_apart(cli):
    cli("import", write("phoenix/small/latest.csv", HEADER + NIGHT.splitlines(True)[0]))
    everything = write("phoenix/small/all.csv", HEADER + LATER + NIGHT)
    assert "2 runs added" in cli("import", everything).out
    assert "0 runs added to results, 2 were there" in cli("import", everything).out
    cli("import", everything, "--device", "strix")
    rows = load_results()
    assert rows.device.value_counts().to_dict() == {"npu1": 5, "npu4": 5}
    assert list(rows.latency_us[(rows.case_id == GEMM) & (rows.device == "npu1")]) == [400.25, 800]
    assert cli("report", "--out", "page.html").status == 0
    assert "M_256-m_64" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "holds no results"),
        (HEADER + LATER.replace("5/5", "05-May"), "line 2: Checks = '05-May' is not passes/runs"),
        (HEADER + LATER.replace("5/5", "6/5"), "line 2: Checks"),
        (HEADER + LATER.replace("800.0", "fast"), "line 2: the latency 'fast' is not a number"),
        (HEADER + LATER.replace("800.0", "-1"), "is no time"),
        (HEADER + LATER.replace("bbb", ""), "line 2 has no Commit"),
        (HEADER + LATER.replace("2026-01-26", "01/02/2026"), "with the day or the month"),
        (HEADER + LATER.replace("2026-01-26 10:00:00", "nat"), "line 2 has no Date"),
        (HEADER + LATER + LATER.replace("800", "700"), "line 3: gemm/test.py"),
    ],
)
def test_a_bad_file_adds_nothing(cli, text, message):
    finished = cli("import", write("tests.csv", text))
    assert finished.status == 2 and message in finished.err
    assert not Path("results").exists()


@pytest.mark.parametrize("text", ["M,K,N,It1\n1,2,3,4\n", '{"benchmarks": []}', "PAR1\0\0", ""])
def test_another_format_gets_the_names_of_those_that_it_takes(cli, text):
    finished = cli("import", write("other.dat", text))
    assert finished.status == 2
    assert "results_history_*.json, and amd/IRON's CSV" in finished.err
