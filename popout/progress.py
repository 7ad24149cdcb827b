"""Progress on standard error: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from popout.logs import print_line

_LOG_INTERVAL_S = 10.0
_QUIET_S = 2.0


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"


def counted[Item](items: Iterable[Item], what: str, shown: Callable[[], bool]) -> Iterator[Item]:
    """Yield the items, and show their number once that has taken more than a moment."""
    in_place, due, line = sys.stderr.isatty(), time.monotonic() + _QUIET_S, ""
    try:
        for number, item in enumerate(items, start=1):
            if (now := time.monotonic()) > due and shown():
                line, due = f"{number:,} {what}", now + (0.25 if in_place else _LOG_INTERVAL_S / 2)
                print(line, end="\r" if in_place else "\n", file=sys.stderr, flush=True)
            yield item
    finally:
        if line and in_place:
            print(" " * len(line), end="\r", file=sys.stderr, flush=True)


@contextmanager
def progress(total: int, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Show progress, and yield a function to call with each number of finished images."""
    done, first, first_time, printed = 0, 0, 0.0, time.monotonic()

    def describe(more: int) -> str:
        """Word the progress.

        The rate counts from the first result, so start-up does not bend it.
        """
        nonlocal done, first, first_time
        done += more
        if not first:
            first, first_time = done, time.monotonic()
        text, elapsed = f"{done:,}/{total:,} images", time.monotonic() - first_time
        if done == first or elapsed < 1:
            return text
        rate = (done - first) / elapsed
        return f"{text}, {rate:.1f}/s, {duration((total - done) / rate)} left"

    def print_progress(more: int) -> None:
        nonlocal printed
        text, due = describe(more), time.monotonic() - printed > _LOG_INTERVAL_S
        if shown and (due or (more and done == total)):
            print_line(text)
            printed = time.monotonic()

    if not shown or not sys.stderr.isatty():
        yield print_progress
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn

    columns = SpinnerColumn(), BarColumn(), "{task.description}"
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task(f"starting on {total:,} images", total=total)
        yield lambda more: bar.update(task, advance=more, description=describe(more))
