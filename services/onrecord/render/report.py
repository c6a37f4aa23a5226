"""What a memo, a page or a screen is made of. Blocks hold raw text, which each back end escapes in its own way."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Tone = Literal["good", "bad", "open", "plain"]

# A tone always comes with its own sign, so that no meaning rests on colour.
SIGNS: dict[Tone, str] = {"good": "✓", "bad": "✗", "open": "?", "plain": ""}


class Tag(Struct, frozen=True):
    text: str
    tone: Tone = "plain"


class Code(Struct, frozen=True):
    """An id, a hash or an expression."""

    text: str


class Hyperlink(Struct, frozen=True):
    text: str
    href: str
    is_code: bool = False


class Formula(Struct, frozen=True):
    """Such as ">= 0.5". It holds none of the users' text, so a back end may set it in proper signs."""

    text: str

    @property
    def typeset(self) -> str:
        return self.text.replace(">=", "≥").replace("<=", "≤")


Span = str | Tag | Code | Hyperlink | Formula
Text = Span | tuple[Span, ...]


class Paragraph(Struct, frozen=True):
    text: Text
    aside: bool = False


class Items(Struct, frozen=True):
    items: Sequence[Text]


class Facts(Struct, frozen=True):
    """A fact whose text is empty is left out."""

    facts: dict[str, Text | None]

    @property
    def stated(self) -> dict[str, Text]:
        return {name: text for name, text in self.facts.items() if text}


class Table(Struct, frozen=True):
    """The columns whose headings are in `figures` hold numbers; those in `unbroken` are kept on one line."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    figures: Sequence[str] = ()
    unbroken: Sequence[str] = ()

    def without(self, *headings: str) -> "Table":
        kept = [at for at, heading in enumerate(self.header) if heading not in headings]
        rows = [[row[at] for at in kept] for row in self.rows]
        return replace(self, header=[self.header[at] for at in kept], rows=rows)

    def without_empty_columns(self) -> "Table":
        return self.without(*(name for at, name in enumerate(self.header) if not any(row[at] for row in self.rows)))


class Commands(Struct, frozen=True):
    lines: Sequence[str]


class Zone(Struct, frozen=True):
    name: str
    start: float
    end: float
    wanted: bool


class Plot(Struct, frozen=True):
    """One interval against its bars. Positions run from 0 to 100; an end that is None is unbounded."""

    name: str
    subject: str
    reading: str
    status: Tag | None
    zones: Sequence[Zone]
    bars: Sequence[tuple[float, str]]
    estimate: float
    low: float | None
    high: float | None


class Column(Struct, frozen=True):
    """One verdict in a chart. Positions run upwards from 0 to 100; an estimate's end that is None is unbounded."""

    label: str
    title: str
    promoted: bool
    faint: bool
    bars: Sequence[float] = ()
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    tone: Tone = "plain"


class Chart(Struct, frozen=True):
    """Intervals against their bars, from one commit to the next. A terminal leaves it to the table beside it."""

    name: str
    subject: str
    ticks: Sequence[tuple[float, str]]
    columns: Sequence[Column]


Block = Paragraph | Items | Facts | Table | Commands | Plot | Chart


class Section:
    """A block with nothing in it is left out."""

    def __init__(self, title: str, blocks: Iterable[Block]) -> None:
        self.title = title
        self.blocks = [block for block in blocks if not _empty(block)]


class Report(Struct, frozen=True):
    """`name` is the id of what it is about. The `opening` stands under the headline, before any section."""

    name: str = ""
    title: str = ""
    subtitle: str = ""
    headline: Tag = Tag("")
    opening: Sequence[Block] = ()
    sections: Sequence[Section] = ()


def _empty(block: Block) -> bool:
    match block:
        case Items(content) | Table(rows=content):
            return not content
        case Facts():
            return not block.stated
    return False


def spans(text: Text) -> tuple[Span, ...]:
    return text if isinstance(text, tuple) else (text,)


def with_code(message: str, opening: str = "onrecord ") -> Text:
    """Advice and errors set commands and keys between backquotes. Only those that begin with `opening` become code."""
    return tuple(Code(part) if at % 2 else part for at, part in enumerate(re.split(f"`({opening}[^`]*)`", message)))


def unstyled(text: Text) -> str:
    return text if isinstance(text, str) else "".join(one if isinstance(one, str) else one.text for one in spans(text))


def joined(parts: Iterable[Text], separator: str = ", ") -> tuple[Span, ...]:
    return tuple(span for part in parts for span in (separator, *spans(part)))[1:]
