"""Arguments and flags that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Matrix = Annotated[
    str,
    Argument(
        metavar="MATRIX",
        help="A TOML file, a built-in matrix, or 'none' to describe a workload with --set alone.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key in every workload. To sweep it, repeat the flag or write KEY=A,B.",
    ),
]
CaseIds = Annotated[
    list[str] | None, Option("--case", metavar="ID", help="Only this case. May be repeated.")
]
Compilers = Annotated[
    list[str] | None,
    Option(
        "--compiler",
        metavar="LABEL=DIR",
        help="A build of iree-amd-aie. Repeat it to compare builds with the first.",
    ),
]
CompileTimeout = Annotated[
    float, Option(metavar="SECONDS", help="How long one command of iree-amd-aie may take.")
]
Results = Annotated[Path, Option(metavar="DIR", help="The folder of saved results.")]
Output = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the rows, as .parquet, .csv or .json.")
]
Profile = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="The simulator's timing profile.  [default: this machine's]"),
]
Backend = Annotated[str, Option(metavar="auto|sim|xrt", help="Where cases run.")]
RepeatCheck = Annotated[
    int, Option(metavar="N", help="Check this many more launches, to catch a rare failure.")
]
XrtPython = Annotated[
    str | None, Option(metavar="PATH", help="The Python that has pyxrt.  [default: search]")
]
RecoverCommand = Annotated[
    str | None, Option(metavar="COMMAND", help="A shell command that revives a dead NPU.")
]
LaunchTimeout = Annotated[
    float, Option(metavar="SECONDS", help="How long to wait for one launch on the NPU.")
]
