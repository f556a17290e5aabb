"""From a folder of results to the whole page."""

from collections.abc import Collection, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from npubench.analysis.latest import PREVIOUS
from npubench.matrix.keys import KEYS
from npubench.report import findings as words
from npubench.report.dashboard import best, effects, roofline, series, verdict
from npubench.report.dashboard.cases import Catalogue
from npubench.status import FAILURES
from npubench.store.export import FORMULA_STARTS
from npubench.store.tables import MEASURED, read_stored
from npubench.text import printable

_STYLES = ("colours.css", "style.css", "tables.css", "charts.css")
# A script's constants may use those of the scripts before it.
_SCRIPTS = (
    *("data.js", "format.js", "address.js", "elements.js", "csv.js", "filter.js"),
    *("table.js", "columns.js", "plot.js"),
    *("cases.js", "attention.js", "pairs.js", "compare.js", "trend.js", "history.js"),
    *("heat-maps.js", "effects.js", "strategies.js", "accuracy.js", "main.js"),
)


def render(results: Path, gates: Collection[str] | None = None, base: str = PREVIOUS) -> str:
    stored = read_stored(results)
    state = verdict.first_state(stored, results, gates, base)
    _, *earlier_states = states = verdict.states(stored, state, gates)
    catalogue = Catalogue(stored.rows, verdict.rulings(states))
    data: dict[str, Any] = {
        "verdict": verdict.as_data(state, catalogue),
        "best": best.best_variants(catalogue),
        "effects": effects.effects(catalogue.workloads),
        "roofs": roofline.roofs([case.row for cases in catalogue.workloads for case in cases]),
        **series.as_data(stored.rows, catalogue),
        "results": printable(str(results)),
        "key_names": list(KEYS),
        "failures": FAILURES,
        "formula_starts": FORMULA_STARTS,
    }
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html").render(
        words=words,
        state=state,
        earlier_states=earlier_states,
        case_count=verdict.case_count,
        has_measurements=(stored.rows["latency_source"] == MEASURED).any(),
        data=data,
        style="\n".join(_assets(_STYLES)),
        plotly=get_plotlyjs(),
        scripts=_assets(_SCRIPTS),
    )


def _assets(names: tuple[str, ...]) -> Iterator[str]:
    return ((files(__package__) / "assets" / name).read_text("utf-8") for name in names)
