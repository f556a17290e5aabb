import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from npubench.cli import main
from tests.analysis.synthetic import modelled, row, save

HOSTILE = '</script><script>window.hacked=1</script><img src="x" onerror="window.hacked=1"><b>'
NIGHTS = 12


def night_of_rows(night, noise):
    """Subsumption halves a modelled latency. The measured case steps up, and then jumps."""
    last = night == NIGHTS - 1
    rows = [
        modelled(
            night,
            f"{size}-{subsumption}",
            size * (1 if subsumption else 2),
            workload=name,
            subsumption=subsumption,
            is_default=not subsumption,
            instructions=size // (10 if subsumption else 1),
            binary_hash=f"{size}-{subsumption}",
            command=f"npubench run none --set subsumption={subsumption} --set name={name}",
            device="npu1",
            samples_us=[size],
            gops=50.0,
            grid="2x2",
            kernel="vector",
            dtype="bf16",
            gb_per_s=5.0,
        )
        for size, name in ((90, "small"), (1000, HOSTILE))
        for subsumption in (False, True)
    ]
    latency = noise * (900 if last else 600 if night >= 6 else 400)
    figures = {"samples_us": [latency] * 9, "predicted_us": 450.0, "binary_hash": f"b{last}"}
    rows.append(row(night, "real", latency, workload="on silicon", device="npu4", **figures))
    failure = {"status": "mismatch", "detail": f"wrong {HOSTILE}"} if last else {}
    rows.append(modelled(night, "broken", workload="broken", device="npu1", **failure))
    return rows


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("dashboard")
    for night, noise in enumerate(np.random.default_rng(0).normal(1, 0.002, NIGHTS)):
        save(folder / "results", night_of_rows(night, noise))
    with pytest.raises(SystemExit, match="0"):
        main(["report", "--results", str(folder / "results"), "--out", str(folder / "r.html")])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.problems, address = [], (folder / "r.html").as_uri()
        page.on("pageerror", page.problems.append)
        page.on("console", lambda message: page.problems.append(message.text))
        page.on("request", lambda sent: sent.url == address or page.problems.append(sent.url))
        page.goto(address)
        yield page


@pytest.fixture(autouse=True)
def no_error_and_no_request(page):
    yield
    assert page.problems == []


def column(page, number):
    return page.locator(f"#table tr.case td:nth-child({number})").all_text_contents()


def traces(page, chart):
    return page.evaluate("id => document.getElementById(id).data", chart)


def test_it_opens_on_what_needs_attention(page):
    assert "broken" in page.inner_text("#failures")
    (regression,) = page.locator("#regressions tbody tr").all_inner_texts()
    assert "on silicon" in regression and "measured latency" in regression
    best = page.locator("#best tr", has_text="small").inner_text()
    assert "subsumption=true" in best and "≈ 90.00 us" in best and "0.50×" in best  # noqa: RUF001


def test_names_stay_text(page):
    assert HOSTILE in column(page, 1)
    assert any("<script>" in label for label in page.locator("#scatter text").all_text_contents())
    assert page.evaluate("window.hacked") is None
    assert page.locator("main img, main script").count() == 0


def test_charts_show_the_chosen_metric(page):
    page.select_option("#metric", "instructions")
    assert traces(page, "effects")[0]["x"] == pytest.approx([0.1])
    page.select_option("#metric", "latency_us")
    assert traces(page, "effects")[0]["x"] == pytest.approx([0.5])
    assert traces(page, "heat-map-0")[0]["text"] == [["≈ 1.00"] * 2, ["≈ 2.00"] * 2]
    points, _, roof = traces(page, "roofline")
    assert points["x"] == [10, 10] and roof["name"] == "roof: 4 cores, vector bf16"
    assert traces(page, "agreement")[0]["y"] == [450]


def test_sources_look_different_and_never_share_a_chart(page):
    looks = set()
    for index, word in enumerate(("modelled", "measured")):
        page.select_option("#view", index=index)
        assert f"{word} latency" in page.text_content("#scatter")
        (symbol,) = {trace["marker"]["symbol"] for trace in traces(page, "scatter")}
        looks.add(symbol)
    page.select_option("#view", index=0)
    assert len(looks) == 2


def test_history_marks_the_step(page):
    page.fill("#series-filter", "small")
    assert len(traces(page, "trend")) == 1
    page.click("#changes a")
    line, step = traces(page, "trend")
    assert (len(line["y"]), step["x"]) == (NIGHTS, [5, 6])


def test_filters(page):
    page.fill("#filter", "SMALL subsumption=true")
    assert column(page, 5) == ["≈ 90.00 us"]
    page.click("#table tr.case button")
    assert page.inner_text("#table .command").endswith("subsumption=True --set name=small")
    page.fill("#filter", "")
    for name, value, found in (("status", "mismatch", "broken"), ("device", "npu4", "on silicon")):
        page.select_option(f"#filter-{name}", value)
        assert column(page, 1) == [found]
        page.select_option(f"#filter-{name}", "")


def test_sorting_is_by_number(page):
    page.click("#table th:has-text('Instructions')")
    assert column(page, 6) == ["9", "40", "40", "90", "100", "1,000"]
    page.click("#table th:has-text('Instructions')")
    assert column(page, 6)[0] == "1,000"
