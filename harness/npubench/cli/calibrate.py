"""`npubench calibrate`."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npubench.cli.parameters import Results, SheetDevice, SheetDtype
from npubench.errors import InputError, blame
from npubench.files import atomic_write
from npubench.text import printable

_log = logging.getLogger(__name__)


def command(
    sheet: Annotated[
        Path | None,
        Argument(metavar="[FILE.csv]", help="Measured designs, instead of the saved results."),
    ] = None,
    results: Results = Path("results"),
    machine: Annotated[
        str | None, Option(metavar="TEXT", help="Only the machine whose name contains this.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The profile to write.")] = Path(
        "calibrated.toml"
    ),
    device: SheetDevice = None,
    dtype: SheetDtype = None,
) -> None:
    """Fit the simulator's timing to latencies measured on your NPU."""
    from npubench.calibration import measurements
    from npubench.calibration.fitting import FEWEST_DESIGNS, calibrate
    from npubench.calibration.sheet import read_sheet
    from npubench.store.export import prepare_file

    if out.suffix.lower() != ".toml":
        raise InputError(f"{out}: the ending must be .toml")
    prepare_file(out)
    if sheet:
        rows = list(measurements.from_sheet(read_sheet(sheet, device=device, in_dtype=dtype)))
    else:
        rows = list(measurements.from_results(results))
    designs = measurements.distinct_designs(measurements.of_one_machine(rows, machine))
    if len(designs) >= FEWEST_DESIGNS:
        _log.warning("Fitting %d designs, and then again without each fifth of them.", len(designs))
    with blame(sheet or results):
        found = calibrate(designs)
    with atomic_write(out) as file:
        file.write(found.text.encode())
    print(f"Before, with profile {found.base}: {found.before}")
    print(f"After: {found.after}")
    print(f"After, on designs left out of the fit: {found.held_out}")
    print(printable(f"Use it with --profile {shlex.quote(str(out))}"))
