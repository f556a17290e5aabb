"""`npubench emulate`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from npubench.errors import InputError, blame
from npubench.files import prepare_folder

_log = logging.getLogger(__name__)

# What follows the command's name is the command's, also without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def command(
    words: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="An XRT program, with its arguments.")
    ],
    device: Annotated[
        str | None, Option(metavar="NAME", help="The NPU that it finds.  [default: npu1]")
    ] = None,
    profile: Annotated[
        str | None, Option(metavar="NAME|FILE", help="The simulator's timing profile.")
    ] = None,
    timeline: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write every channel's and core's work, for Perfetto."),
    ] = None,
    results: Annotated[
        Path | None, Option(metavar="DIR", help="Save a row for each design in this folder.")
    ] = None,
) -> None:
    """Run an unmodified XRT program on the simulator. It needs Linux, XRT and a C compiler."""
    from npubench.backends.simulated import Simulator
    from npubench.backends.virtual.command import NotStartedError, run_command
    from npubench.backends.virtual.firmware import Firmware
    from npubench.backends.virtual.npu import VirtualNpu
    from npubench.explanation.timeline import MAX_SPANS, write_timeline
    from npubench.matrix.keys import KEYS
    from npubench.npu.device import DEFAULT_DEVICE, DEVICES
    from npubench.report.emulation import summary
    from npubench.report.layout import new_console

    with blame("--device"):
        name = str(KEYS["device"].kind.parse(DEFAULT_DEVICE if device is None else device))
    timing = Simulator(profile).profile_for(name)
    if timeline and timeline.is_dir():
        raise InputError(f"{timeline}: it is a folder, and --timeline needs a file")
    for folder in filter(None, (results, timeline and timeline.parent)):
        prepare_folder(folder)
    firmware = Firmware(DEVICES[name], timing, MAX_SPANS if timeline else 0)
    try:
        with VirtualNpu(firmware) as npu:
            status = run_command(words, npu)
    except NotStartedError as error:
        _log.error("error: %s", error)
        raise Exit(error.status) from None
    entries, console = firmware.journal.entries, new_console(stderr=True)
    for part in summary(firmware.journal, timing):
        console.print(part)
    if results and entries:
        from npubench.run.emulation import save_rows

        run_id = save_rows(entries, words, status, timing, results)
        _log.warning("Saved as run %s in %s", run_id, results)
    elif results:
        _log.warning("No run is saved in %s, since no launch ended.", results)
    if timeline:
        write_timeline(timeline, firmware.journal.timelines())
    raise Exit(status)
