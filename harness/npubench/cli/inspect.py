"""`npubench inspect`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[
        Path, typer.Argument(help="A control stream (binary, hex text or ELF), xclbin or PDI.")
    ],
    other: Annotated[Path | None, typer.Argument(help="A second file to compare it with.")] = None,
) -> None:
    """Disassemble and count a control stream, or an xclbin and its cores' code. Or diff two."""
    from npubench.report.listing import compare, read_listing, show

    listing = read_listing(file)
    lines = show(listing) if other is None else compare(listing, read_listing(other))
    typer.echo("\n".join(lines))
