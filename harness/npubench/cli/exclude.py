"""`npubench exclude`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from npubench.cli.parameters import Results
from npubench.errors import InputError
from npubench.text import printable


def command(
    run: Annotated[
        str | None,
        Argument(metavar="[RUN]", help="A run id, latest or latest~N. Without one: list them."),
    ] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why the run is bad.")] = "",
    undo: Annotated[bool, Option("--undo", help="Use the run again.")] = False,
    results: Results = Path("results"),
) -> None:
    """Leave a bad run out of every analysis, without deleting it."""
    from npubench.analysis.lookup import find_run
    from npubench.store.exclusions import exclude, excluded_runs, restore
    from npubench.store.folder import read_folder

    stored, excluded = read_folder(results, (), with_excluded=True), excluded_runs(results)
    history, unreadable = stored.rows, {file.run_id for file in stored.unreadable}
    is_excluded = history["run_id"].isin(list(excluded))
    if run is None:
        if undo or reason:
            raise InputError("name the run")
        lines = [f"{run_id}  {why}".rstrip() for run_id, why in excluded.items()]
        echo(printable("\n".join(lines) or "No run is excluded."))
    elif undo:
        place = f"the excluded runs of {results}"
        run_id = run if run in excluded else find_run(run, history[is_excluded], place)
        restore(results, run_id)
        echo(printable(f"Run {run_id} is in use again."))
    else:
        is_id = run in excluded or run in unreadable
        run_id = run if is_id else find_run(run, history[~is_excluded], str(results))
        exclude(results, run_id, reason)
        echo(printable(f"Run {run_id} is excluded."))
