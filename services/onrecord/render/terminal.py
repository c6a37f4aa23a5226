"""A report as text for a terminal, and the escaping of control characters that every back end relies on."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from onrecord.render.report import (
    Block,
    Commands,
    Facts,
    Items,
    Paragraph,
    Plot,
    Report,
    Section,
    Table,
    Text,
    unstyled,
)

WIDEST_COLUMN = 60

# Control characters, line separators and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, keep: str = "") -> str:
    """The text with each character that could steer a terminal, or forge a line, written as an escape."""
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], str(text))


def screen(*groups: Iterable[Block] | Section) -> Report:
    """A report with no title. A blank line sets each group of blocks apart."""
    return Report(sections=[group if isinstance(group, Section) else Section("", group) for group in groups])


def compact(table: Table, **headings: str) -> Table:
    """The table with no caption, and headings that start in lower case or are replaced by `headings`."""
    lowered = [name if name.isupper() else name[0].lower() + name[1:] for name in table.header]
    return replace(table, caption="", header=list(map(headings.get, table.header, lowered)))


def terminal(report: Report) -> str:
    groups: list[list[Block]] = [
        [Paragraph(text) for text in (report.title, report.subtitle) if text],
        [Paragraph(report.headline), *report.opening] if report.headline.text else list(report.opening),
        *(_titled(section) for section in report.sections if section.blocks),
    ]
    return "\n\n".join("\n".join(line for block in group for line in _lines(block)) for group in groups if group)


def _titled(section: Section) -> list[Block]:
    return [Paragraph(f"{section.title}:"), *section.blocks] if section.title else section.blocks


def _line(text: Text) -> str:
    return plain(unstyled(text))


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Paragraph(text):
            yield _line(text)
        case Items(items):
            yield from (f"- {_line(item)}".rstrip() for item in items)
        case Facts():
            yield from (f"  {_line(name)}: {_line(text)}" for name, text in block.stated.items())
        case Commands(commands):
            yield from (f"  {_line(command)}" for command in commands)
        case Plot():
            yield _line((f"{block.name} ({block.subject}): {block.reading} ", block.status or "")).rstrip()
        case Table(caption, header, rows):
            if caption:
                yield _line(caption)
            cells = [[_line(cell) for cell in row] for row in (header, *rows)]
            widths = [min(WIDEST_COLUMN, max(map(len, column))) for column in zip(*cells, strict=True)]
            yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
