"""A progress bar for a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from onrecord.render.terminal import plain
from onrecord_workers.progress import Advance

PATIENCE_SECONDS = 0.7


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Advance]:
    """Shows nothing for quick work; after that, a bar on a terminal and one line in a log."""
    finished = threading.Event()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount

    def show() -> None:
        if finished.wait(PATIENCE_SECONDS):
            return
        if not sys.stderr.isatty():
            print(f"{plain(label)}...", file=sys.stderr)
            return
        from rich import console, markup
        from rich import progress as bars

        with bars.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(markup.escape(plain(label)), total=total)
            while not finished.wait(0.1):
                bar.update(task, completed=done)

    painter = threading.Thread(target=show, daemon=True)
    painter.start()
    try:
        yield advance
    finally:
        finished.set()
        painter.join()
