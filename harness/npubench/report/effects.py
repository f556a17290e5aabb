"""The effect of each key, as tables in the terminal."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from npubench.analysis.ranking import Record, records
from npubench.report.layout import new_table, one_line


def effect_tables(effects: pd.DataFrame) -> Iterator[RenderableType]:
    views = defaultdict(list)
    for row in records(effects):
        views[row["device"], row["compiler"], row["conditions"], row["metric"]].append(row)
    for (device, compiler, conditions, metric), rows in views.items():
        figure = f"latency, {conditions}" if metric == "latency_us" else metric
        by = "" if compiler in ("builtin", "") else f" by {compiler}"
        yield one_line(f"Effect of each key on {device}{by}: {figure}", "bold")
        table = new_table()
        table.add_column("change", overflow="fold", max_width=24)
        for heading in ("geometric\nmean", "range", "workloads"):
            table.add_column(heading, justify="right", no_wrap=True)
        table.add_column("", overflow="fold")
        for row in rows:
            is_known = row["workloads"] > 0
            table.add_row(
                _lines(row["key"], f"  {row['before'] or 'none'} to {row['after'] or 'none'}"),
                f"{row['geometric_mean']:.2f}" if is_known else "-",
                f"{row['lowest']:.2f} to {row['highest']:.2f}" if is_known else "-",
                str(row["workloads"]),
                _lines(*_remarks(row)),
            )
        yield table
        yield Text()


def _remarks(row: Record) -> Iterator[str]:
    if row["gains_most"] and round(row["lowest"], 2) < 1:
        yield f"gains most: {row['gains_most']}"
    if row["loses_most"] and round(row["highest"], 2) > 1:
        yield f"loses most: {row['loses_most']}"
    if row["as_bfp16"] and row["metric"] == "latency_us":
        yield f"workloads computed as bfp16: {row['as_bfp16']}"
    if row["breaks"]:
        yield f"cases that stop being ok: {row['breaks']}"
    if row["mends"]:
        yield f"cases that become ok: {row['mends']}"


def _lines(*texts: str) -> Text:
    return Text("\n").join(map(one_line, texts))
