"""Progress of long work: a bar on a terminal, an occasional log line elsewhere."""

import contextlib
import time
from collections.abc import Callable, Iterator

import rich.progress

from tfseq.errors import visible
from tfseq.support.log import console

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def progress(
    description: str, total: int | None = None, unit: str = "examples"
) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of work done. Quick work leaves no trace."""
    description = visible(description)
    if console.is_terminal:
        with rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn(f"{{task.completed:,.0f}} {unit}"),
            rich.progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(description, total=total)
            yield lambda amount: bar.advance(task, amount)
        return

    done, reported = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, reported
        done += amount
        if time.monotonic() - reported >= _SECONDS_BETWEEN_LINES:
            reported = time.monotonic()
            of_total = f" of {total:,}" if total else ""
            console.print(f"{description}: {done:,}{of_total} {unit}", soft_wrap=True)

    yield advance
