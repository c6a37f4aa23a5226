"""Reads JSON and JSON Lines a piece at a time, so that memory does not grow with the file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_RECORD_BYTES, MIB, within
from onrecord_schemas.errors import Refused

T = TypeVar("T")

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()
_ANY = msgspec.json.Decoder()


def is_lines(file: File) -> bool:
    """Whether one object follows another. Inside a JSON document, a comma would stand between them."""
    named = file.suffix in (".jsonl", ".ndjson")
    return file.opening.startswith("{") and (named or re.search(r"\}[ \t\r]*\n\s*\{", file.opening) is not None)


def first_line(file: File) -> dict[str, Any]:
    """The first record of a JSON Lines file; empty for any other file."""
    if not is_lines(file):
        return {}
    with document(file) as cursor:
        return dict(cursor.value())


def records(file: File) -> Iterator[Any]:
    """Those of JSON Lines, or of an array."""
    if is_lines(file):
        yield from chain.from_iterable(line_batches(file))
        return
    with document(file) as cursor:
        yield from cursor.items()
        cursor.finish()


def line_batches(file: File, decoder: "msgspec.json.Decoder[Any]" = _ANY) -> Iterator[list[Any]]:
    """`decoder` may skip what is not wanted. Python's parser takes over where a harness wrote NaN or Infinity."""
    for block in _line_blocks(file):
        try:
            yield decoder.decode_lines(block)
        except (msgspec.DecodeError, UnicodeError):
            yield [_lenient(file, line, decoder) for line in block.splitlines() if line.strip()]
        file.advance(len(block))


def _lenient(file: File, line: bytes, decoder: "msgspec.json.Decoder[Any]") -> Any:
    try:
        return decode(line, decoder)
    except ValueError as error:
        lines = (other for block in _line_blocks(file) for other in block.splitlines())
        number = next(number for number, other in enumerate(lines, 1) if other == line)
        raise Refused(f"line {number} is not a JSON record: {getattr(error, 'msg', error)}") from error


def decode(data: bytes, decoder: "msgspec.json.Decoder[Any]") -> Any:
    try:
        return decoder.decode(data)
    except msgspec.DecodeError:
        return msgspec.convert(json.loads(data), decoder.type)


def _line_blocks(file: File) -> Iterator[bytes]:
    """Whole lines, in UTF-8."""
    pending: list[bytes] = []
    for block in file.blocks() if file.encoding == "utf-8" else _transcoded(file):
        if end := block.rfind(b"\n") + 1:
            yield b"".join([*pending, memoryview(block)[:end]])
            pending = []
        pending.append(block[end:])
        within(MAX_RECORD_BYTES, sum(map(len, pending)), "a line")
    yield b"".join(pending)


def _transcoded(file: File) -> Iterator[bytes]:
    with file.text() as text:
        yield from iter(lambda: text.read(MIB).encode(), b"")


def line_of(file: File, row: int) -> str:
    with file.text() as text:
        numbers = (number for number, line in enumerate(text, 1) if line.strip())
        return f"line {next(islice(numbers, row, None), row + 1)}"


def has_keys(file: File, *keys: str) -> bool:
    """Whether each of these is a key somewhere in the first of the file."""
    return all(f'"{key}"' in file.opening and re.search(rf'"{key}"\s*:', file.opening) for key in keys)


def typed(value: Any, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise Refused(f"{what} is not as the harness writes it: {error}") from error


def whole(file: File, shape: type[T]) -> T:
    with document(file) as cursor:
        value = cursor.value()
        cursor.finish()
    return typed(value, shape, "it")


@contextmanager
def companion(path: Path) -> Iterator[File]:
    """Another file of the same run, which any refusal then names."""
    try:
        yield File(path)
    except (Refused, UnicodeError) as error:
        raise Refused(f"{path.parent.name}/{path.name}: {error}") from error


def beside(file: File, name: str, shape: type[T]) -> T | None:
    """The JSON file of this name in the same folder, if there is one. An upload has no folder."""
    if file.path is None or not file.path.with_name(name).is_file():
        return None
    with companion(file.path.with_name(name)) as other:
        return whole(other, shape)


@contextmanager
def document(file: File) -> Iterator["Cursor"]:
    with file.text() as text:
        yield Cursor(file, text)


class Cursor:
    """A position in a JSON document. It steps through the outer arrays and objects; `json` parses each value."""

    def __init__(self, file: File, stream: IO[str]) -> None:
        self._file, self._stream = file, stream
        self._text, self._at, self._lines_dropped = "", 0, 0

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        within(MAX_RECORD_BYTES, held, "a JSON value")
        if more := self._stream.read(min(max(MIB, 3 * held), MAX_RECORD_BYTES + 1 - held)):
            self._file.advance(self._at)
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _invalid(self, problem: str, at: int) -> Refused:
        line = self._lines_dropped + self._text.count("\n", 0, at) + 1
        return Refused(f"line {line} is not valid JSON: {problem}")

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            raise self._invalid(
                f"expected {' or '.join(expected) or 'the end'}" if found else "it is cut off", self._at
            )
        self._at += 1
        return found

    def finish(self) -> None:
        self._take("")

    def value(self, decoder: json.JSONDecoder = _DECODER) -> Any:
        self.peek()
        while True:
            try:
                value, end = decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 20
                if not (unfinished and self._read_more()):
                    cut_off = error.msg.startswith("Unterminated") or not self._text[error.pos :].strip()
                    raise self._invalid("it is cut off" if cut_off else error.msg, error.pos) from error
            else:
                # A number at the end of the buffer may have more digits to come.
                if end < len(self._text) - 2 or not self._read_more():
                    self._at = end
                    return value

    def _steps(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take(",", closing) == ",":
            yield

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._steps("[", "]"))

    def batches(self) -> Iterator[list[Any]]:
        """The items of an array, about a buffer's worth at a time."""
        batch: list[Any] = []
        buffer = ""
        for _ in self._steps("[", "]"):
            if buffer is not self._text:
                yield batch
                batch, buffer = self._buffered_objects(), self._text
            batch.append(self.value())
        yield batch

    def _buffered_objects(self) -> list[Any]:
        """All the whole items in the buffer, in one call. A cut that is not between two of them does not parse."""
        end = self._text.rfind("},", self._at) + 1
        try:
            items: list[Any] = _ANY.decode(f"[{self._text[self._at : end]}]")
        except msgspec.DecodeError:
            return []
        self._at = end + 1 if items else self._at
        return items

    def skip(self, levels: int = 3) -> None:
        """Steps over a value that may be too large to hold."""
        if not levels or self.peek() not in ("[", "{"):
            self.value()
            return
        for _ in self._steps("[", "]") if self.peek() == "[" else self.members():
            self.skip(levels - 1)

    def stream(self, key: str, others: dict[str, Any]) -> Iterator["Cursor"]:
        """Stops at an object's one large member, for the caller to read, and puts the rest in `others`."""
        for name in self.members():
            if name == key:
                yield self
            else:
                others[name] = self.value()

    def members(self) -> Iterator[str]:
        """Each key of an object. The caller reads its value before asking for the next."""
        for _ in self._steps("{", "}"):
            key = self.value()
            self._take(":")
            yield str(key)
