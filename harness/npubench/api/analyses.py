"""The work of `compare` and `effects`, which the commands and the functions share."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from npubench.analysis import comparison
from npubench.analysis.changes import LATENCY
from npubench.analysis.effects import effects
from npubench.analysis.latest import named_state
from npubench.analysis.lookup import Selection, Selector
from npubench.analysis.state import RunState
from npubench.errors import InputError
from npubench.report.findings import headline
from npubench.report.junit import junit as as_junit
from npubench.report.junit import junit_of_error
from npubench.report.markdown import markdown as as_markdown
from npubench.report.markdown import markdown_of_error
from npubench.store.export import export, prepare_export, prepare_file
from npubench.store.row import to_frame
from npubench.store.tables import COUNTS

_log = logging.getLogger(__name__)


def compare_runs(
    base: Selection,
    new: Selection,
    gate: Sequence[str] | None,
    across_machines: bool,
    results: Path,
    output: Path | None,
    markdown: Path | None,
    junit: Path | None,
) -> RunState:
    gates = comparison.parse_metrics(gate, comparison.GATES) if gate else None
    inputs = _files(base, new)
    if output:
        prepare_export(output, *inputs, results=results)
    for path in filter(None, (markdown, junit)):
        prepare_file(path, *inputs, results=results)
    try:
        state = named_state(base, new, results, gates, across_machines)
    except InputError as error:
        # A job would publish the verdict that an earlier comparison left in these files.
        for file, refuse in ((markdown, markdown_of_error), (junit, junit_of_error)):
            if file:
                file.write_text(refuse(str(error)), encoding="utf-8")
        raise
    for metric in state.idle_gates:
        _log.warning("No case has %s on both sides, so it gates nothing.", metric)
    if output:
        export(comparison.findings_table(state.findings), output)
    for file, write in ((markdown, as_markdown), (junit, as_junit)):
        if file:
            file.write_text(write(state), encoding="utf-8")
    return state


def verdicts(state: RunState) -> pd.DataFrame:
    """A run can fail with no regression among its rows, so the table also carries its state."""
    frame = to_frame(comparison.findings_table(state.findings))
    frame.attrs = {
        "state": state.outcome.value,
        "exit_status": state.exit_status,
        "summary": headline(state),
    }
    return frame


def effects_of(run: Selection, metric: str, results: Path, output: Path | None) -> pd.DataFrame:
    column, *others = comparison.parse_metrics([metric], (LATENCY, *COUNTS))
    if others:
        raise InputError("--metric takes one metric")
    if output:
        prepare_export(output, *_files(run))
    side = Selector(results)(run, is_base=False)
    found = effects(side.rows, column)
    if found.empty:
        raise InputError(
            f"{side.label} has no two variants of a workload that differ in one key: "
            "sweep a key, as with --set subsumption=false,true"
        )
    if output:
        export(pa.Table.from_pandas(found, preserve_index=False), output)
    return found


def _files(*selections: Selection) -> list[Path]:
    return [Path(each) for each in selections if isinstance(each, str)]
