"""The progress bar, on standard error. A file or a pipe gets a line now and then."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from threading import Event, Thread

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

_LEAST_PAUSE_S, _MOST_PAUSE_S = 2.0, 60.0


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
        with nullcontext() if console.is_interactive else _lines(display):
            yield bar
        bar.announce("done")


@contextmanager
def _lines(display: Progress) -> Iterator[None]:
    """The pause grows with the time spent, so that a long sweep does not flood its log."""
    (task,), ended = display.tasks, Event()

    def write() -> None:
        last, written_at = "", 0.0
        while not ended.wait(min(max((task.elapsed or 0) / 10, _LEAST_PAUSE_S), _MOST_PAUSE_S)):
            news = f"{task.completed:.0f}/{task.total:.0f} {task.description}"
            now = task.elapsed or 0
            if news != last or now - written_at >= _MOST_PAUSE_S:
                display.console.out(timedelta(seconds=int(now)), news, highlight=False)
                last, written_at = news, now

    writer = Thread(target=write, daemon=True)
    writer.start()
    try:
        yield
    finally:
        ended.set()
        writer.join()
