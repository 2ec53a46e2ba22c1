"""Printing and progress. Users' text is never read as markup or as terminal codes."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Column, Table

from acinus.progress import Progress

LOG_EVERY_S = 30


def console(*, stderr: bool = False) -> Console:
    shown = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not shown.is_terminal:
        shown.width = 160
    return shown


def plain(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda code: repr(code[0])[1:-1], str(text))


def print_topics(lines: Iterable[tuple[str, object]]) -> None:
    """Two columns, in which a topic is named only on its first line."""
    table = Table(Column(style="bold", no_wrap=True), Column(overflow="fold"), box=None)
    table.show_header, last = False, ""
    for topic, text in lines:
        table.add_row("" if topic == last else topic, plain(text))
        last = topic
    out = console()
    out.print(table, width=min(out.width, 110))


class _Notices(logging.Handler):
    def __init__(self, out: Console) -> None:
        super().__init__()
        self._out = out

    def emit(self, record: logging.LogRecord) -> None:
        self._out.print(plain(record.getMessage()), soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar with the time left; where output goes to a file, a line every half minute.

    What the work logs for the user is printed above it.
    """
    errors = console(stderr=True)
    logging.getLogger("acinus").handlers = [_Notices(errors)]
    logging.getLogger("acinus").propagate = False
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    hidden, logged = not errors.is_terminal, time.monotonic()
    with bars.Progress(
        *columns, console=errors, transient=True, disable=hidden, speed_estimate_period=900
    ) as bar:

        def report(stage: str, done: float, total: float) -> None:
            nonlocal logged
            if not bar.tasks or bar.tasks[0].description != stage:
                for finished in bar.task_ids:
                    bar.remove_task(finished)
                bar.add_task(stage, completed=int(done))  # work resumed does not count as speed
            bar.update(bar.task_ids[0], completed=done, total=total)
            if hidden and time.monotonic() - logged > LOG_EVERY_S:
                logged, left = time.monotonic(), bar.tasks[0].time_remaining
                estimate = f", about {left / 60:.1f} min left" if left else ""
                errors.print(f"{stage}: {int(done)} of {int(total)}{estimate}")

        yield report
