"""The progress bar, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from npubench.text import printable


@dataclass(frozen=True)
class Bar:
    progress: Progress
    task: TaskID

    def announce(self, activity: str) -> None:
        self.progress.update(self.task, description=printable(activity)[:55])

    def advance(self) -> None:
        self.progress.advance(self.task)


@contextmanager
def progress_bar(total: int) -> Iterator[Bar]:
    columns = (
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, redirect_stdout=False, refresh_per_second=4
    ) as display:
        bar = Bar(display, display.add_task("", total=total))
        yield bar
        bar.announce("done")
