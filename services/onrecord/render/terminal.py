"""Text for a terminal: safe strings and aligned tables."""

import re
from collections.abc import Iterable, Sequence

# Control characters, line separators and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, keep: str = "") -> str:
    """The text with each character that could steer a terminal, or forge a line, written as an escape."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
