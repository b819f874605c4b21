"""A progress bar on standard error, for the commands that read a store."""

import contextlib
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def meter(units: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the count done and the total. A log gets a line every half minute."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), units, TimeRemainingColumn()
    logged = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal logged
        if not bar.disable:
            bar.update(task, completed=done, total=total)
        elif time.monotonic() > logged + 30:
            logged = time.monotonic()
            console.print(f"{done:,} of {total:,} {units}")

    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(units, total=None)
        yield show
