"""Bad nights that must not be green, and honest uses that must stay so."""

from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from npubench.analysis.latest import latest_state
from npubench.report.findings import headline
from npubench.store import folder
from npubench.store.tables import read_stored
from tests.analysis.synthetic import modelled, row, save

pytestmark = pytest.mark.slow

RESULTS = Path("results")
FIGURES = ["latency_us", "instructions", "control_words"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(cli):
    pass


def night(number, cases="ab", **columns):
    return [modelled(number, case, **{"checks": 1} | columns) for case in cases]


def stored(*nights):
    for rows in nights:
        save(RESULTS, rows)


def state():
    return latest_state(read_stored(RESULTS))


def as_tables(cli, base, new, *flags):
    for name, rows in (("base.csv", base), ("new.csv", new)):
        pd.DataFrame(rows).to_csv(name, index=False)
    return cli("compare", "base.csv", "new.csv", *flags)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


@pytest.mark.parametrize("planned", [2, None], ids=["recorded", "as released"])
def test_older_rows_do_not_fill_the_gaps_of_a_run_cut_short(cli, planned):
    columns = {"commit": "same", "planned_cases": planned}
    stored(night(0, **columns), night(1, "a", **columns))
    assert cli("compare", "night000", "results").status == 1
    assert state().outcome == "failed"


def test_shards_unite_and_a_whole_run_of_one_case_replaces_its_row(cli):
    stored(night(0, "abc"))
    save(Path("shards"), night(1, "ab", commit="same", instructions=41))
    save(Path("shards"), night(2, "c", commit="same"))
    assert cli("compare", "latest", "shards").status == 1
    for number, case in ((3, "a"), (4, "b")):
        save(Path("shards"), night(number, case, commit="same", planned_cases=1))
    assert cli("compare", "latest", "shards").status == 0


def test_a_shard_that_did_not_run_is_missed():
    stored(*(night(n, case, commit="old", shard=f"{n + 1}/2") for n, case in enumerate("ab")))
    stored(night(2, "a", commit="new", shard="1/2"))
    assert [(f.case_id, f.verdict) for f in state().regressions] == [("b", "missing")]
    stored(night(3, "b", commit="new", shard="2/2"))
    assert (state().outcome, state().ran) == ("passed", 2)


def test_a_case_that_one_of_two_devices_lacks_is_missing(cli):
    both = [*night(0, "a", device="npu1"), *night(0, "a", device="npu4")]
    assert as_tables(cli, both, night(1, "a", device="npu4")).status == 1


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
def test_a_run_cut_short_is_known_from_its_rows_alone(cli, ending):
    run = (
        "run",
        "none",
        "--set=op=copy",
        "--set=shape=64",
        "--set=columns=1,2,4",
        "--backend=sim",
        "--resume",
    )
    table = f"t.{ending}"
    cli(*run, "--max-time=0.001", f"--output={table}")
    done = cli("compare", table, table, "--junit=j.xml", "--markdown=s.md")
    assert (done.status, done.out.splitlines()[-1]) == (1, "2 cases did not run.")
    assert Path("s.md").read_text().startswith("## 2 cases did not run")
    assert ElementTree.parse("j.xml").find(".//failure").get("message") == "2 cases did not run"
    assert (state().planned, state().ran, state().outcome) == (3, 1, "failed")

    cli(*run, "--output=whole.parquet")
    assert cli("compare", table, "results").status == 0
    pd.read_parquet("whole.parquet")[1:].to_csv("filtered.csv")
    assert cli("compare", "filtered.csv", "filtered.csv").status == 0


def test_a_truncated_newest_file_is_not_passed_over(cli):
    stored(night(0), night(1), night(2, instructions=99))
    truncate(RESULTS / "night002.parquet")
    for new in ("latest", "results", "builtin"):
        done = cli("compare", "night000", new, "--junit=j.xml")
        assert (done.status, "npubench exclude night002" in done.out) == (2, True)
    assert ElementTree.parse("j.xml").getroot().get("errors") == "1"
    assert state().outcome == "unreadable"
    assert cli("compare", "night000", "night001").status == 0
    cli("exclude", "night002")
    assert cli("compare", "latest~1", "latest").status == 0


def test_an_old_damaged_file_blocks_only_what_it_bears_on(cli):
    stored(*(night(n, run_id=f"2025010{n + 1}-000000-0000abcd") for n in range(4)))
    truncate(RESULTS / "20250102-000000-0000abcd.parquet")
    assert (cli("compare", "latest~1", "latest").status, state().outcome) == (0, "passed")
    assert cli("compare", "latest~2", "latest").status == 2


def test_a_run_that_left_no_row_is_not_the_run_before(cli):
    stored(night(0), night(1))
    (RESULTS / "_runs").mkdir()
    (RESULTS / "_runs" / "20250102-120000-0000abcd.json").write_text("{}")
    assert cli("compare", "latest~1", "latest").status == 2
    stored(night(2))
    assert cli("compare", "latest~1", "latest").status == 0


@pytest.mark.parametrize(
    ("damage", "status", "words"),
    [
        (lambda new: new.drop(columns=FIGURES), 1, "empty or zero"),
        (lambda new: new.assign(latency_us=None), 1, "100.0 us -> nothing"),
        (lambda new: new.assign(latency_us=[0, 100]), 1, "Regression in 1 of 2"),
        (lambda new: new.assign(instructions=0), 1, "40 -> nothing"),
        (lambda new: new.assign(checks=[0, None]), 1, "Unchecked (2)"),
        (lambda new: new.assign(failures=[0, 1]), 1, "ok -> mismatch"),
        (lambda new: new[["case_id", "status"]], 1, "Nothing under the gate could be compared"),
        (lambda new: new[["case_id", "instructions"]].assign(latency_us=None), 1, "-> nothing"),
        (lambda new: new.drop(columns="status"), 2, "no column status"),
        (lambda new: new[["case_id", *FIGURES]].assign(how=["ok", "error"]), 2, "If 'how' is"),
        (lambda new: new[["case_id", *FIGURES]].assign(staus="FAIL"), 2, "If 'staus' is"),
        (lambda new: new.assign(status=["ok", None]), 2, "row 2 has no status"),
        (lambda new: pd.concat([new.assign(status="mismatch"), new]), 2, "case a twice"),
        (lambda new: pd.concat([new, new])[["case_id", *FIGURES]], 2, "case a twice"),
    ],
)
def test_a_damaged_table_does_not_pass(cli, damage, status, words):
    done = as_tables(cli, night(0), damage(pd.DataFrame(night(1))))
    assert (done.status, words in done.out + done.err) == (status, True)
    assert "Better" not in done.out


@pytest.mark.parametrize("second", [{}, {"status": None, "case_id": "c"}])
def test_a_stored_case_twice_or_without_a_status_is_unreadable(cli, second):
    stored(night(0), [*night(1), night(1)[0] | second])
    assert cli("compare", "latest~1", "latest").status == 2


def test_of_a_case_that_a_test_session_ran_twice_the_failure_stays(cli):
    stored(night(0, "a"), [*night(1, "a"), *night(2, "a", run_id="night001", status="mismatch")])
    assert cli("compare", "latest~1", "latest").status == 1


def test_a_table_may_leave_out_a_figure_unless_the_gate_names_it(cli):
    new = pd.DataFrame(night(1))[["case_id", "instructions"]]
    done = as_tables(cli, night(0), new)
    assert (done.status, "latency of 2 cases was not compared" in done.out) == (0, True)
    assert as_tables(cli, night(0), new, "--gate=latency,instructions").status == 1


def test_a_gate_that_compared_nothing_fails(cli):
    base, new = [row(0, "a")], [row(1, "a", host="another")]
    assert as_tables(cli, base, new, "--gate=latency,status").status == 1
    assert as_tables(cli, base, new, "--gate=none").status == 0
    assert as_tables(cli, base, [row(1, "b")], "--gate=status").status == 1


def test_a_filtered_base_and_a_mended_run_pass(cli):
    done = as_tables(cli, night(0, "a"), night(1))
    assert (done.status, done.out.splitlines()[-1]) == (0, "No regression in 2 cases.")
    assert as_tables(cli, night(0, status="illegal", instructions=None), night(1)).status == 0


def test_a_failure_on_both_sides_is_no_regression_and_is_not_green():
    stored(*([*night(n, "a"), *night(n, "b", status="timeout")] for n in (0, 1)))
    now = state()
    assert (now.outcome, now.exit_status) == ("doubtful", 0)
    assert headline(now) == "No regression in 2 cases, but 1 case fails"


@pytest.mark.parametrize("versions", [("old", "new", "new"), ("", "", "")])
def test_a_regressed_version_run_twice_still_shows_it(cli, versions):
    for number, (commit, count) in enumerate(zip(versions, (40, 50, 50), strict=True)):
        stored(night(number, commit=commit, instructions=count, binary_hash=str(count)))
    assert (headline(state()), state().base.runs) == ("Regression in 2 of 2 cases", ("night000",))
    assert cli("compare", "previous", "latest").status == 1
    stored(night(3, commit=versions[2] and "next", instructions=50, binary_hash="next"))
    assert state().outcome == "passed"
    assert cli("compare", "previous", "night002").status == 1


def test_a_second_run_of_a_commit_is_also_held_to_the_first():
    stored(night(0, latency_us=200), night(1, commit="new"), night(2, commit="new", latency_us=150))
    assert (state().outcome, state().base.runs) == ("failed", ("night001",))


@pytest.mark.parametrize("between", [night(1, "b"), night(1, status="error")])
def test_a_night_that_lacks_a_latency_hides_no_regression(between):
    stored(night(0), between, [*night(2, "a", latency_us=200), *night(2, "b")])
    assert [(f.case_id, f.base) for f in state().regressions] == [("a", 100)]


def test_unchecked_runs_clear_no_mismatch(cli):
    stored(night(0, status="mismatch"), night(1, checks=0), night(2, checks=0))
    assert (len(state().failed), state().ok, state().outcome) == (2, [], "failed")
    assert "since its mismatch in night000" in cli("compare", "latest~1", "latest").out
    stored(night(3), night(4, checks=0), night(5, checks=0))
    now = state()
    assert (len(now.unchecked), now.ok, now.failed, now.outcome) == (2, [], [], "doubtful")


def test_nothing_to_compare_with_is_not_green():
    stored(night(0, "x"), night(1, commit="other"))
    assert (state().outcome, headline(state())) == ("doubtful", "Nothing to compare with")


def test_a_large_inconclusive_slowdown_is_in_the_headline():
    stored(*([row(n, "a", time, binary_hash="same")] for n, time in enumerate((100, 148))))
    assert state().outcome == "doubtful"
    assert "may be slower, by up to +48.0%" in headline(state())


def test_a_regression_names_the_keys_that_changed(cli):
    stored(night(0, pack_transpose="target", subsumption=True, depth_ab=2))
    new = night(1, latency_us=190, pack_transpose="source", subsumption="TRUE", depth_ab=2.0)
    pd.DataFrame(new).to_csv("new.csv")
    out = cli("compare", "latest", "new.csv", "--markdown=s.md").out
    assert "+90.0%, changed pack_transpose: target -> source\n" in out
    assert "changed pack_transpose: target -> source`" in Path("s.md").read_text()


def test_two_modelled_runs_are_all_that_is_read_in_full(cli, monkeypatch):
    stored(*map(night, range(4)))
    real, reads = folder.read_parquet, []

    def read(path, columns):
        reads.append((path.stem, columns is None or "latency_us" in columns))
        return real(path, columns)

    monkeypatch.setattr(folder, "read_parquet", read)
    assert cli("compare", "latest~1", "latest").status == 0
    assert [name for name, has_figures in reads if has_figures] == ["night002", "night003"]


@pytest.mark.parametrize("now", [None, "illegal", "skipped"])
def test_a_failure_that_no_longer_runs_is_not_mended(now):
    stored([*night(0, "a"), *night(0, "b", status="mismatch")])
    stored([*night(1, "a"), *night(1, "b" if now else "", status=now)])
    assert (state().outcome, state().exit_status) == ("doubtful", 0)
    assert headline(state()).endswith("1 case failed in the base and did not run now")


def test_junit_does_not_pass_a_case_whose_latency_was_not_compared(cli):
    as_tables(cli, [row(0, "a")], [row(1, "a", host="another")], "--junit=j.xml")
    assert "not compared" in ElementTree.parse("j.xml").find(".//skipped").get("message")


@pytest.mark.parametrize(
    ("flags", "status", "outcome"), [([], 1, "failed"), (["--gate=latency,status"], 0, "doubtful")]
)
def test_the_page_is_judged_by_the_gate_that_it_is_given(cli, flags, status, outcome):
    stored(night(0), night(1, "a"))
    assert cli("compare", "latest~1", "latest", *flags).status == status
    cli("report", *flags)
    assert f'data-outcome="{outcome}"' in Path("report.html").read_text()


def test_jitter_raises_no_alarm():
    stored(*(night(n, latency_us=100 + n, timing_profile="npu1+jitter") for n in (0, 1)))
    assert state().outcome == "passed"


def test_an_illegal_variant_shares_the_view_of_its_run():
    unlaunched = {"status": "illegal", "latency_us": None, "timing_profile": None}
    stored([*night(0, "a", **unlaunched), *night(0, "b")])
    assert set(read_stored(RESULTS).rows.conditions) == {"modelled with profile npu1"}
