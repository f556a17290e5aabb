"""Invented histories for the dashboard, and a reader of the page."""

import csv
import re
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from npubench.report.dashboard import page
from npubench.store.upstream import import_history
from tests.analysis.synthetic import modelled, row, save

HOSTILE = '=1+1,"</script><script>window.hacked=1</script><img src="x" onerror="window.hacked=1">'
NIGHTS = 12
PARTS = ("attention", "compare", "strategies", "history", "accuracy", "cases")
MATMUL, PACK = "matmul 256x256x512 bf16 to f32", "pack 256x1024 i32"

_MATMUL_KEYS = {"op": "matmul", "shape": "256x256x512", "tile": "32x32x32", "dtype": "bf16"}
_MATMUL_RATES = {"gops": 50.0, "gb_per_s": 5.0, "grid": "2x2", "kernel": "vector"}
# Each workload's latency without subsumption and with it.
_SWEPT = {
    MATMUL: (
        (400.0, 100.0),
        {**_MATMUL_KEYS, **_MATMUL_RATES, "depth_ab": 2, "core_check": "sampled"},
    ),
    PACK: ((90.0, 45.0), {"op": "pack", "shape": "256x1024", "dtype": "i32", "depth_ab": 4}),
    HOSTILE: ((2000.0, 1000.0), {"op": "unpack", "shape": "64x64", "dtype": "i32"}),
}


def _variants(night):
    """The pack is half as fast from night 3 on."""
    for name, (latencies, keys) in _SWEPT.items():
        for subsumption, latency in zip((False, True), latencies, strict=True):
            case_id = f"{keys['op']}-{subsumption}"
            yield modelled(
                night,
                case_id,
                latency * (2 if name == PACK and night >= 3 else 1),
                workload=name,
                device="npu1",
                subsumption=subsumption,
                pack_transpose="source",
                is_default=not subsumption,
                instructions=int(latencies[0]) // (10 if subsumption else 1),
                binary_hash=case_id,
                command=f"npubench run none --set subsumption={subsumption} --set op={keys['op']}",
                **keys,
            )


def _night(night, noise):
    """The measured case steps up, and in the last night jumps. Another fails twice."""
    is_last = night == NIGHTS - 1
    latency = noise * (900 if is_last else 600 if night >= 6 else 400)
    figures = {"samples_us": [latency] * 9, "predicted_us": 450.0, "binary_hash": f"b{is_last}"}
    names = {"workload": "on silicon", "shape": "512x512x4096", "device": "npu4"}
    failure = {"status": "mismatch", "detail": f"wrong {HOSTILE}"} if is_last or night == 4 else {}
    single = {"device": "npu1", "binary_hash": "only"}
    return [
        *_variants(night),
        row(night, "real", latency, **names, **figures),
        modelled(night, "broken", workload="broken", **single, **failure),
        modelled(night, "alone", 70.0 if night < 9 else 77.0, workload="alone", **single),
    ]


def rich_history():
    noises = np.random.default_rng(0).normal(1, 0.002, NIGHTS)
    imported = {"run_id": "import-1", "timestamp": None, "commit": "upstream", "host": None}
    name = "imported_128_128_256_npu1"
    old = row(0, name, 5.0, compiler="iree-amd-aie", device="npu1", instructions=None, **imported)
    return [[old], *(_night(night, noise) for night, noise in enumerate(noises))]


def write_page(folder, runs=(), imports=(), has_charts=False):
    """Without Plotly, which only charts need, a page opens in a fraction of the time."""
    for rows in runs:
        save(folder / "results", rows)
    for path in imports:
        import_history(path, folder / "results")
    with nullcontext() if has_charts else patch.object(page, "get_plotlyjs", str):
        (folder / "report.html").write_text(page.render(folder / "results"), encoding="utf-8")
    return folder / "report.html"


class Reader:
    def __init__(self, page):
        self.page, self.problems, self._address = page, [], None
        page.set_default_timeout(120_000)  # a busy machine is slow to start Plotly
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("request", self._check_request)

    def _check_request(self, request):
        if request.url.partition("#")[0] != self._address:
            self.problems.append(request.url)

    def open(self, address, view=""):
        """The browser keeps a page that is open already, and only changes its view."""
        self._address = address
        self.page.goto(f"{address}#{view}")
        return self.page

    def column(self, table, title):
        cells = self.page.locator(f'#{table} td[data-title="{title}"]').all_text_contents()
        return [cell.strip() for cell in cells]

    def names(self, table):
        return self.page.locator(f"#{table} td.name a").all_text_contents()

    def traces(self, chart):
        return self.page.locator(f"#{chart} .plot").evaluate("plot => plot.data")

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.click(f"#{name} .csv")
        with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def is_green(self):
        """Whether the verdict, or any tile's figure, is painted green."""
        paints = self.page.locator("#verdict .outcome, .tile b").evaluate_all(
            "nodes => nodes.map(getComputedStyle).flatMap(s => [s.color, s.backgroundColor])"
        )
        channels = (map(int, re.findall(r"\d+", paint)[:3]) for paint in paints)
        return any(green > max(red, blue) for red, green, blue in channels)
