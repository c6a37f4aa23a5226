"""Text for a terminal: safe strings, aligned tables and a progress bar."""

import re
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from onrecord.progress import Advance

PATIENCE_SECONDS = 0.7

# Control characters, line separators and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, keep: str = "") -> str:
    """The text with each character that could steer a terminal, or forge a line, written as an escape."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Advance]:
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
