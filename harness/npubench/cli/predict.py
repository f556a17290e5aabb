"""`npubench predict`."""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Exit, Option

from npubench.cli.parameters import SheetDevice, SheetDtype
from npubench.text import printable

_log = logging.getLogger(__name__)


def command(
    sheet: Annotated[Path, Argument(metavar="FILE.csv", help="Designs, one a row.")],
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write .parquet, .csv or .json.  [default: CSV on stdout]"),
    ] = None,
    profile: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="The timing profile.  [default: that of each row's host]"),
    ] = None,
    device: SheetDevice = None,
    dtype: SheetDtype = None,
) -> None:
    """Model the latencies of listed designs, and compare them with any that were measured."""
    from npubench.calibration.prediction import accuracy_of, as_table, predict
    from npubench.calibration.sheet import read_sheet
    from npubench.simulator.profile import load_profile
    from npubench.store.export import export, prepare_export

    lines = read_sheet(sheet, device=device, in_dtype=dtype)
    requested = load_profile(profile) if profile else None
    if output:
        prepare_export(output, sheet)
    predictions = predict(lines, requested)
    with TemporaryDirectory() as scratch:
        file = output or Path(scratch, "predictions.csv")
        export(as_table(predictions), file)
        if not output:
            text = file.read_text(encoding="utf-8")
            print(printable(text) if sys.stdout.isatty() else text, end="")
    missing = [prediction for prediction in predictions if prediction.latency_us is None]
    for prediction in missing:
        _log.warning("%s: %s", prediction.line.id, prediction.detail)
    _log.warning(
        "%d of %d rows predicted. The latencies are modelled, and no output was checked.",
        *(len(lines) - len(missing), len(lines)),
    )
    if found := accuracy_of(predictions):
        summary = f"Against the measured latencies of {len(found.errors)} rows: {found}."
        print(summary, file=sys.stdout if output else sys.stderr)
    raise Exit(int(len(missing) == len(lines)))
