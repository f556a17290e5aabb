import json
from xml.etree import ElementTree

import pandas as pd
import pytest

from npubench.store.export import export
from npubench.store.row import to_table
from tests.analysis.synthetic import modelled, row, save

HOSTILE = "</table> | `x` @all <b>&\x1b"


@pytest.fixture
def compared(cli, tmp_path):
    """The exit status, and the verdict for each case and metric."""

    def run(base, new, *flags):
        sides = []
        for name, side in (("base.json", base), ("new.json", new)):
            if not isinstance(side, str):
                (tmp_path / name).write_text(json.dumps(side, default=str))
            sides.append(side if isinstance(side, str) else name)
        finished = cli("compare", *sides, "--output", "out.json", *flags)
        assert finished.status in (0, 1), finished.err
        table = json.loads((tmp_path / "out.json").read_text())
        return finished.status, {(r["case_id"], r["metric"]): r for r in table}

    return run


def verdicts(table, metric):
    return {case: found["verdict"] for (case, name), found in table.items() if name == metric}


def test_counts_and_modelled_latencies_are_exact(compared):
    base = [modelled(0, case) for case in "abc"]
    new = [modelled(1, "a", 100.001), modelled(1, "b", instructions=30), modelled(1, "c")]
    status, table = compared(base, new)
    assert status == 1
    assert verdicts(table, "latency_us") == {"a": "worse", "b": "same", "c": "same"}
    assert verdicts(table, "instructions") == {"a": "same", "b": "better", "c": "same"}
    assert [table["b", "instructions"][end] for end in ("low", "effect", "high")] == [-0.25] * 3
    assert compared(base, new, "--gate", "instructions,status")[0] == 0


def test_any_count_can_gate(compared):
    base, new = [modelled(0, "a", shim_tasks=0)], [modelled(1, "a", shim_tasks=2)]
    assert compared(base, new)[0] == 0
    assert compared(base, new, "--gate", "shim_tasks")[0] == 1


@pytest.mark.parametrize(
    ("before", "after", "verdict", "gate"),
    [
        ("ok", "mismatch", "failing", "status"),
        ("ok", "illegal", "failing", "status"),
        ("ok", None, "missing", "missing"),
        ("illegal", None, "missing", None),
        ("illegal", "error", "failing", "status"),
        ("illegal", "mismatch", "failing", "status"),
        (None, "mismatch", "failing", "status"),
        (None, "timeout", "failing", "status"),
        ("timeout", "mismatch", "failing", "status"),
        (None, "illegal", "new", None),
        ("timeout", "timeout", "same", None),
        ("error", "ok", "fixed", None),
        (None, "ok", "new", None),
    ],
)
def test_changes_of_status(compared, before, after, verdict, gate):
    base, new = (
        [modelled(night, "steady"), *([modelled(night, "a", status=status)] if status else [])]
        for night, status in enumerate((before, after))
    )
    status, table = compared(base, new)
    assert (status, verdicts(table, "status")) == (int(bool(gate)), {"a": verdict})
    assert compared(base, new, "--gate", "missing")[0] == int(gate == "missing")


@pytest.mark.parametrize(
    ("base", "new", "when_asked"),
    [
        (row(0, "a"), row(1, "a", 200, host="other"), "worse"),
        (row(0, "a", power_mode="turbo"), row(1, "a", 200, power_mode="balanced"), "worse"),
        (modelled(0, "a"), modelled(1, "a", 200, timing_profile="fitted"), "worse"),
        (modelled(0, "a"), row(1, "a", 200), "inconclusive"),
    ],
)
def test_latencies_under_other_conditions_get_no_verdict(compared, base, new, when_asked):
    status, table = compared([base], [new])
    assert (status, table["a", "latency_us"]["effect"]) == (0, None)
    assert table["a", "instructions"]["verdict"] == "same"
    table = compared([base], [new], "--across-machines")[1]
    assert table["a", "latency_us"]["verdict"] == when_asked


def test_modelled_latencies_compare_across_hosts(compared):
    assert compared([modelled(0, "a")], [modelled(1, "a", 101, host="other")])[0] == 1


def test_each_source_meets_its_own_kind(compared, tmp_path):
    for night in (0, 1):
        save(tmp_path / "results", [modelled(night, "a", 50, run_id=f"sim{night}")])
        save(tmp_path / "results", [row(night, "a", 100, run_id=f"xrt{night}")])
    assert compared("c000", "c001")[0] == 0
    table = pd.read_json(tmp_path / "out.json").query("metric == 'latency_us'")
    assert sorted(zip(table.latency_source, table.base, table.new, strict=True)) == [
        ("measured", 100, 100),
        ("model", 50, 50),
    ]


@pytest.fixture
def three_nights(tmp_path):
    for night in range(3):
        rows = [modelled(night, "a", instructions=10 + night, run_id=f"{night}-run")]
        if night == 1:
            rows.append(rows[0] | {"compiler": "fork", "commit": "f00d", "instructions": 77})
        save(tmp_path / "results", rows)
    for shard, case in enumerate("ab"):
        save(tmp_path / "shards", [modelled(9, case, instructions=55, run_id=f"s{shard}")])
    for ending in ("csv", "json", "parquet"):
        rows = [modelled(5, "a", instructions=33, samples_us=[100.0])]
        export(to_table(rows), tmp_path / f"table.{ending}")


@pytest.mark.parametrize(
    ("selector", "instructions"),
    [
        *(("0-run", 10), ("0-", 10), ("c001", 11), ("f00d", 77), ("fork", 77), ("builtin", 12)),
        *(("latest", 12), ("latest~1", 11), ("latest~2", 10), ("results", 12), ("shards", 55)),
        *(("table.csv", 33), ("table.json", 33), ("table.parquet", 33)),
    ],
)
def test_selectors(compared, three_nights, selector, instructions):
    found = compared(selector, "0-run")[1]["a", "instructions"]
    assert (found["base"], found["new"]) == (instructions, 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["c00", "latest"], "ambiguous: c000abc, c001abc"),
        (["latest~3", "latest"], "the number of runs is 3"),
        (["nothing", "latest"], "'nothing' is no table"),
        (["absent.csv", "latest"], "absent.csv: cannot read it: No such file"),
        (["latest", "latest", "--gate", "speed"], "'speed' is not one of: latency,"),
    ],
)
def test_bad_arguments(cli, three_nights, arguments, message):
    finished = cli("compare", *arguments)
    assert finished.status == 2 and message in finished.err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "case,instructions\na,1\n", "needs the column case_id"),
        ("t.csv", 'case_id,name\na,x\nb,"open\nc,y\n', "line 3: a quote is not closed"),
        ("t.csv", "case_id;instructions\na;1.000\n", "decimal mark or a thousands separator"),
        pytest.param("t.json", "[" * 100_000, "not JSON", id="nested"),
        ("t.csv", "case_id,instructions\na,1\nb,many\n", "line 3: instructions = 'many' is not"),
        ("t.csv", "case_id,latency_us\na,1,5\n", "t.csv"),
        ("t.csv", "case_id,status\na,passed\n", "no valid status"),
        ("t.csv", "case_id,latency_us\na,inf\n", "no valid latency_us"),
        ("t.csv", "case_id\n", "no rows"),
        ("t.json", '{"case_id": "a"}', "list of records"),
        ("t.parquet", "text", "t.parquet"),
    ],
)
def test_bad_tables(cli, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    finished = cli("compare", name, name)
    assert finished.status == 2 and message in finished.err


@pytest.mark.parametrize(
    "text",
    [
        "case_id\tinstructions\tlatency_us\na\t1096\t100.5\n",
        "\ufeffCase ID;Instructions;latency_us;bytes_read\r\na;1.096;100,5;#N/A\r\n",
        'Last night\n\ncase_id,instructions,latency_us\na,"1,096",100.5\nFrom the runner\n',
        pytest.param(
            f'case_id,instructions,samples_us\na,1096,"{[100.5] * 30_000}"\n', id="many samples"
        ),
    ],
)
def test_a_table_may_come_from_a_spreadsheet(compared, tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = compared("t.csv", [{"case_id": "a", "instructions": 1, "latency_us": 1}])[1]
    bases = {key: found["base"] for key, found in table.items()}
    assert bases == {("a", "instructions"): 1096, ("a", "latency_us"): 100.5}


@pytest.mark.parametrize(
    "command", [("compare", "t.csv", "t.csv"), ("predict", "t.csv"), ("import", "t.csv")]
)
def test_a_huge_file_is_refused_unread(cli, tmp_path, command):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(2**30)
    finished = cli(*command)
    assert finished.status == 2 and "t.csv: it is over the limit of" in finished.err


@pytest.mark.parametrize(
    "command",
    [
        ("compare", "t.csv", "t.csv", "--output"),
        ("compare", "t.csv", "t.csv", "--markdown"),
        ("predict", "t.csv", "--output"),
    ],
)
def test_an_output_never_replaces_an_input(cli, tmp_path, command):
    text = "case_id,m,n,k,instructions\na,64,64,64,1\n"
    (tmp_path / "t.csv").write_text(text)
    assert cli(*command, str(tmp_path / "t.csv")).status == 2
    assert (tmp_path / "t.csv").read_text() == text


def test_jittered_latencies_are_neither_compared_nor_changes(cli, compared):
    pack = ("--set", "op=pack", "--set", "shape=32x32", "--set", "inner_tiles=16x16")
    for jitter in ((), ("--jitter", "1"), ("--jitter", "2")):
        assert cli("run", "none", *pack, "--backend", "sim", *jitter).status == 0
    assert cli("changes").out == "No changes.\n"
    for base, latencies in (("latest~1", []), ("latest~2", ["inconclusive"])):
        assert compared(base, "latest", "--across-machines", "--gate", "Latency")[0] == 1
        status, table = compared(base, "latest", "--across-machines")
        assert (status, [*verdicts(table, "latency_us").values()]) == (0, latencies)
        assert [*verdicts(table, "instructions").values()] == ["same"]


def test_a_name_cannot_forge_a_line(cli, tmp_path):
    for night in (0, 1):
        save(tmp_path / "results", [modelled(night, "a", 100 + night, name="x\nNo regression")])
    for command in (("compare", "latest~1", "latest"), ("changes",)):
        assert "x\\nNo regression [a]" in cli(*command).out


def test_a_table_needs_only_the_columns_that_it_has(compared, tmp_path):
    (tmp_path / "a.csv").write_text("case_id,samples_us\n007,[100. 101. 102.]\n")
    status, table = compared("a.csv", [{"case_id": "007", "latency_us": 151.5}])
    found = table["007", "latency_us"]
    assert (status, found["effect"]) == (1, pytest.approx(0.5))
    assert 0.3 < found["low"] < 0.5 < found["high"] < 0.7


def test_markdown_and_junit_keep_names_as_text(compared, tmp_path):
    base = [modelled(0, case) for case in "abc"]
    new = [modelled(1, "a", instructions=50, name=HOSTILE), modelled(1, "b")]
    compared(base, new, "--markdown", "out/s.md", "--junit", "out/j.xml")

    lines = (tmp_path / "out/s.md").read_text().splitlines()
    assert lines[0] == "## Regression in 2 of 3 cases"
    name = "`` </table> \\| `x` @all <b>&\\x1b ``"
    assert f"| {name} | `a` | **instructions** | 40 | 50 | +25.0% |  |" in lines

    suite = ElementTree.parse(tmp_path / "out/j.xml").find("testsuite")
    failed = {test.get("name"): test.find("failure") is not None for test in suite}
    assert (failed, suite.get("failures")) == ({"a": True, "b": False, "c": True}, "2")


def test_markdown_fits_a_pull_request_comment(compared, tmp_path):
    base, new = ([modelled(n, f"case{i}", 100 + n) for i in range(1200)] for n in (0, 1))
    compared(base, new, "--markdown", "s.md")
    assert len((tmp_path / "s.md").read_text()) < 65_536


def test_a_gate_with_nothing_to_judge_says_so(cli, tmp_path):
    (tmp_path / "a.csv").write_text("case_id,instructions,latency_us\na,1,5\n")
    (tmp_path / "b.csv").write_text("case_id,instructions\na,1\n")
    finished = cli("compare", "a.csv", "b.csv")
    assert "No case has control_words" in finished.err
    assert "only one side has it" in finished.out
