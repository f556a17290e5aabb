"""From the history to the whole page."""

from dataclasses import asdict
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from npubench.analysis.changes import find_changes
from npubench.report.dashboard import attention, roofline, series, variants

_SCRIPTS = ("common.js", "charts.js", "history.js", "table.js", "main.js")


def render(history: pd.DataFrame) -> str:
    newest, findings = attention.newest_rows(history), attention.latest_findings(history)
    workloads = variants.workloads(newest)
    cases = [case for workload in workloads for case in workload.cases]
    changes = find_changes(history)
    data: dict[str, Any] = {
        "cases": [case.as_data() for case in cases],
        "effects": [asdict(effect) for effect in variants.effects(workloads)],
        "roofs": roofline.roofs([case.row for case in cases]),
        **series.as_data(history, changes, cases),
    }
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    assets = files(__package__) / "assets"
    return environment.get_template("page.html").render(
        **attention.context(history, workloads, findings, changes),
        data=data,
        style=(assets / "style.css").read_text(encoding="utf-8"),
        scripts=[get_plotlyjs(), *((assets / name).read_text("utf-8") for name in _SCRIPTS)],
    )
