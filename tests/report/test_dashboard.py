"""The parts of the page, in a real browser."""

import json
from urllib.parse import urlencode

import pytest

from tests.report.pages import HOSTILE, MATMUL, NIGHTS, PACK, PARTS, write_page

pytestmark = pytest.mark.slow

TIMES = "\N{MULTIPLICATION SIGN}"
MEASURED_VIEW = "npu4 · builtin · measured on runner"


def test_two_runs_stand_side_by_side(visit, reader):
    page = visit("compare")
    assert page.input_value("#base") == "run night010"
    assert reader.column("side-by-side", "Status")[0] == "ok → mismatch"
    page.select_option("#base", "run night001")
    page.select_option("#new", "commit c003abc")
    page.fill("#pairs", "pack subsumption=true")
    figures = [reader.column("side-by-side", t) for t in ("Base latency", "New latency", "Change")]
    assert figures == [["≈ 45.00 us"], ["≈ 90.00 us"], ["+100.0%"]]
    assert page.inner_text("#compare-command pre").startswith("npubench compare night001 c003abc")
    page.click("#swap")
    assert reader.column("side-by-side", "Change") == ["-50.0%"]


def test_a_case_that_one_side_lacks_is_shown(visit, reader):
    visit("compare?base=run+import-1&new=run+night000&pairs=imported")
    assert reader.column("side-by-side", "Status") == ["ok → absent"]


def test_the_whole_view_lives_in_the_address(visit, reader):
    page = visit("cases")
    page.select_option("#device", "npu1")
    page.locator("#filter").press_sequentially("op=*pack")
    page.click("#table th:has-text('Instructions') button")
    page.click("#table .toggle button >> nth=0")
    table = page.inner_text("#table")
    page.click("#table td.name a >> nth=0")
    pack = page.inner_text("#case-title"), reader.traces("trend")[0]["y"]
    page.select_option("#case", f"real {MEASURED_VIEW}")
    page.select_option("#trend-metric", "instructions")
    page.reload()
    assert page.inner_text("#case-title").startswith("on silicon")
    assert reader.traces("trend")[0]["y"] == [40] * NIGHTS
    page.go_back()
    page.go_back()
    assert pack[0].startswith(PACK) and page.input_value("#case").startswith("pack-True")
    assert (page.inner_text("#case-title"), reader.traces("trend")[0]["y"]) == pack
    page.go_back()
    assert page.inner_text("#table") == table and page.input_value("#filter") == "op=*pack"
    for _ in ("details", "order", "typing"):
        page.go_back()
    assert (page.input_value("#filter"), page.input_value("#device")) == ("", "npu1")


def test_a_zoom_lives_in_the_address(visit):
    page = visit("history?find=silicon")
    box = page.locator("#trend .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 700, box["y"] + 200, steps=3)
    page.mouse.up()
    page.wait_for_url("**trend-zoom=*")
    view = page.url.partition("#")[2]
    visit("cases")
    visit(view)
    low, high = page.locator("#trend .plot").evaluate("plot => plot.layout.xaxis.range")
    assert 2 < low < high < 8
    page.click("text=Reset zoom")
    assert "zoom" not in page.url


def test_an_address_that_outlived_its_case_says_so(visit):
    page = visit("history?case=gone&trend-metric=constructor&runs-sort=none&trend-zoom=x")
    assert "“gone”, which this page does not have" in page.inner_text("#notice")


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("pack", [PACK] * 2),
        ("op=pack", [PACK] * 2),
        ("tile=32x32x32", [MATMUL] * 2),
        ("MATMUL Subsumption = True", [MATMUL]),
        ("shape=256x* and not (op=pack or subsumption!=true)", [MATMUL]),
        ("op=pack,matmul depth-ab>2", [PACK] * 2),
        ("status=mismatch | latency_us<10", ["broken", "imported_128_128_256_npu1"]),
        ("128x128x256", ["imported_128_128_256_npu1"]),
    ],
)
def test_filters_take_keys(visit, reader, expression, found):
    visit("cases").fill("#filter", expression)
    assert reader.names("table") == found


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("tiel=32", "no key “tiel”"), ("(pack", "not closed"), ("op=", "Cannot read")],
)
def test_a_bad_filter_says_why(visit, expression, cause):
    page = visit(f"cases?{urlencode({'filter': expression})}")
    assert cause in page.inner_text("#filter-problem")


def test_imported_cases_stay_beside_dated_runs(visit, reader):
    visit("cases?latency_source=measured")
    assert reader.names("table") == ["imported_128_128_256_npu1", "on silicon"]


def test_sorting_is_by_number_and_keeps_sources_apart(visit, reader):
    page = visit("cases?filter=subsumption=*")
    page.click("#table th:has-text('Instructions') button")
    assert reader.column("table", "Instructions") == ["9", "40", "90", "200", "400", "2,000"]
    visit("cases?table-sort=-Latency")
    latencies = reader.column("table", "Latency")
    assert latencies[1:3] == ["5.00 us", "≈ 2,000.0 us"] and latencies[-1] == ""


def test_every_table_and_chart_gives_csv(visit, reader):
    files = {}
    for part in PARTS:
        page = visit(part)
        holders = page.locator("div[id]:has(> table, > .plot, > .maps):visible")
        for name in holders.evaluate_all("found => found.map(holder => holder.id)"):
            files[name] = reader.download(name)
    assert len(files) == 13 and all(files.values())
    cases = {(r["case_id"], r["latency_us"], r["latency_source"]) for r in files["table"]}
    assert {("pack-True", "90", "model"), ("broken", "", "model")} <= cases
    assert [float(r["latency_us"]) for r in files["trend"]] == [70] * 9 + [77] * 3
    assert files["agreement"][0]["modelled_us"] == "450"
    # A spreadsheet would run the name, which starts with "=".
    assert f"'{HOSTILE}" in {record["workload"] for record in files["heat-maps"]}
    cells = [cell for records in files.values() for r in records for cell in r.values()]
    assert not any(cell.startswith("=") for cell in cells)


def test_commands_have_a_copy_button(visit):
    page = visit("cases?filter=pack+subsumption=true")
    page.click("#table .toggle button")
    page.click("#table .copy")
    command = "npubench run none --set subsumption=True --set op=pack"
    assert page.evaluate("navigator.clipboard.readText()").strip() == command


def test_names_stay_text(visit, reader):
    for part in PARTS:
        page = visit(part)
        assert page.locator("main img, main script").count() == 0
    assert HOSTILE in reader.names("table")
    visit("strategies")
    assert HOSTILE in page.inner_text("#scatter .legend")
    assert not any("<script" in t for trace in reader.traces("scatter") for t in trace["hovertext"])
    assert page.evaluate("window.hacked") is None


@pytest.mark.parametrize(
    ("part", "table"),
    [
        *(("attention", table) for table in ("failures", "regressions", "best")),
        *(("compare", "side-by-side"), ("history", "changes"), ("cases", "table")),
    ],
)
def test_every_name_opens_its_history(visit, reader, part, table):
    page = visit(part)
    names = reader.names(table)
    assert len(names) == page.locator(f"#{table} .row").count()
    page.click(f"#{table} td.name a >> nth=-1")
    assert page.inner_text("#case-title").startswith(names[-1])
    assert page.title().startswith(names[-1])


def test_history_is_found_by_shape_and_names_a_steps_commit(visit, reader):
    page = visit("history")
    page.fill("#find", "512x512x4096")
    assert page.inner_text("#case-title").startswith("on silicon")
    line, step = reader.traces("trend")
    assert (len(line["y"]), step["x"]) == (NIGHTS, [5, 6])
    assert page.text_content("#trend .annotation").endswith("at c006abc")


def test_history_marks_failed_runs(visit, reader):
    visit("history?find=broken")
    line, failed = reader.traces("trend")
    assert (failed["meta"], failed["x"]) == ("failed", [4, 11]) and line["y"][4] is None
    assert reader.column("runs", "Status")[0].startswith("mismatch wrong")


def test_lasting_changes_are_in_order_of_time_across_devices(visit, reader, tmp_path):
    visit("history")
    assert reader.names("changes") == ["alone", "on silicon", PACK, PACK]

    def upstream(device, commits, steps):
        levels = [100 * 2 ** sum(commit >= step for step in steps) for commit in commits]
        entries = [
            {"commit_hash": f"c{commit}", "tests": [{"name": device, "time_mean": level}]}
            for commit, level in zip(commits, levels, strict=True)
        ]
        (tmp_path / device).write_text(json.dumps(entries))
        return tmp_path / device

    # Imported runs have no dates, and each device lacks some commits of the other.
    first = upstream("npu1", [c for c in range(50) if c != 20], (10, 30))
    second = upstream("npu4", [c for c in range(50) if c != 30], (20, 40))
    path = write_page(tmp_path, imports=(first, second), has_charts=True)
    reader.open(path.as_uri(), "history")
    assert reader.column("changes", "When") == ["c39..c40", "c29..c30", "c19..c20", "c9..c10"]


def test_the_reader_chooses_what_effects_pool(visit, reader):
    def effects():
        overs = reader.column("effects", "Over")
        return dict(zip(overs, reader.column("effects", "Ratio"), strict=True))

    page = visit("strategies")
    assert effects()["matmul 1 pair in 1 workload"] == f"≈ 0.25{TIMES}"
    assert effects()["pack 1 pair in 1 workload"] == f"≈ 0.50{TIMES}"
    page.select_option("#pool", "all")
    assert effects() == {"matmul + pack + unpack 3 pairs in 3 workloads": f"≈ 0.40{TIMES}"}
    page.select_option("#metric", "instructions")
    assert reader.column("effects", "Ratio") == [f"0.10{TIMES}"]


def test_heat_maps_share_one_colour_scale(visit, reader):
    reader.page.set_viewport_size({"width": 390, "height": 800})
    page = visit("strategies")
    assert page.locator(".map").count() > 1
    look = "cells => cells.map(c => [c.textContent, getComputedStyle(c).backgroundColor])"
    cells = page.locator(".map .heat").evaluate_all(look)
    scale = dict(page.locator(".scale .heat").evaluate_all(look))
    assert {text for text, _ in cells} == {"≈ 1.00", "≈ 2.00", "≈ 4.00"}
    assert all(colour == scale[text[2:] + TIMES] for text, colour in cells)
    assert len(set(scale.values())) == len(scale)


def test_best_variant_leaves_out_workloads_with_one(visit, reader):
    visit()
    assert reader.names("best")[0] == MATMUL
    assert set(reader.names("best")) == {MATMUL, PACK, HOSTILE}
    first = [reader.column("best", title)[0] for title in ("Variant", "Latency", "To default")]
    assert first == ["subsumption=true", "≈ 100.0 us cores sampled", f"0.25{TIMES}"]


def test_roofline_has_its_points_and_roof(visit, reader):
    visit("strategies")
    points, roof = reader.traces("roofline")
    assert points["x"] == [10, 10] and roof["meta"] == "roof: 4 cores, vector bf16"


def test_sources_look_different_and_never_share_a_chart(visit, reader):
    looks = set()
    for word, view in (("modelled", ""), ("measured", MEASURED_VIEW)):
        page = visit(f"strategies?{urlencode({'view': view})}")
        assert f"{word} latency" in page.text_content("#scatter")
        (symbol,) = {trace["marker"]["symbol"] for trace in reader.traces("scatter")}
        looks.add(symbol)
    assert len(looks) == 2


def test_a_latency_says_how_the_cores_were_simulated(visit, reader):
    for view, table, title in (
        ("cases?filter=matmul", "table", "Latency"),
        ("compare?pairs=matmul", "side-by-side", "New latency"),
        ("history?find=matmul", "runs", "Latency"),
    ):
        visit(view)
        assert reader.column(table, title)[0] == "≈ 400.0 us cores sampled"


def test_a_served_page_works_like_the_file(reader, served_page):
    page = reader.open(served_page, "cases?filter=op=pack")
    page.click("#to-attention")
    page.go_back()
    assert page.is_visible("#table") and reader.names("table") == [PACK] * 2
