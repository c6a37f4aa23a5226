"""What a memo or a page is made of. Blocks hold raw text; each format escapes it in its own way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["good", "bad", "open", "plain"]

# A tone always comes with its own sign, so that no meaning rests on colour.
SIGNS: dict[Tone, str] = {"good": "✓", "bad": "✗", "open": "?", "plain": ""}


@dataclass(frozen=True)
class Tag:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Code:
    """An id, a hash or an expression."""

    text: str


@dataclass(frozen=True)
class Link:
    text: str
    href: str


Span = str | Tag | Code | Link
Text = Span | tuple[Span, ...]


@dataclass(frozen=True)
class Paragraph:
    text: Text
    aside: bool = False


@dataclass(frozen=True)
class Items:
    items: Sequence[Text]


@dataclass(frozen=True)
class Facts:
    """A fact whose text is empty is left out."""

    facts: dict[str, Text | None]

    @property
    def stated(self) -> dict[str, Text]:
        return {name: text for name, text in self.facts.items() if text}


@dataclass(frozen=True)
class Table:
    """The columns whose headings are in `figures` hold numbers; those in `unbroken` are kept on one line."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    figures: Sequence[str] = ()
    unbroken: Sequence[str] = ()


@dataclass(frozen=True)
class Commands:
    lines: Sequence[str]


@dataclass(frozen=True)
class Zone:
    name: str
    start: float
    end: float
    wanted: bool


@dataclass(frozen=True)
class Plot:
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


Block = Paragraph | Items | Facts | Table | Commands | Plot


class Section:
    """A block with nothing in it is left out."""

    def __init__(self, title: str, blocks: Iterable[Block]) -> None:
        self.title = title
        self.blocks = [block for block in blocks if not _empty(block)]


@dataclass(frozen=True)
class Memo:
    experiment: str
    title: str
    subtitle: str
    headline: Tag
    opening: Sequence[Block]
    sections: Sequence[Section]


def _empty(block: Block) -> bool:
    match block:
        case Items(content) | Table(rows=content):
            return not content
        case Facts():
            return not block.stated
    return False


def spans(text: Text) -> tuple[Span, ...]:
    return text if isinstance(text, tuple) else (text,)


def joined(parts: Iterable[Text], separator: str = ", ") -> tuple[Span, ...]:
    return tuple(span for part in parts for span in (separator, *spans(part)))[1:]
