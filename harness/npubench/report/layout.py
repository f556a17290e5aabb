"""What the terminal's tables have in common."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from npubench.text import printable_line

WIDTH = 100


def new_console(stderr: bool = False) -> Console:
    return Console(width=WIDTH, markup=False, highlight=False, emoji=False, stderr=stderr)


def new_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def one_line(text: str, style: str = "") -> Text:
    return Text(printable_line(text), style, overflow="fold")
