"""JUnit XML, as pytest and most other test runners write it. Each test is a case."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from xml.parsers import expat

import msgspec

from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_COLUMNS, MAX_NESTING, MAX_RECORD_BYTES, MAX_ROWS, MIB, at_most, within
from onrecord.inputs.records import Record, from_log, name_model
from onrecord.inputs.sheet import FAILED, ID, REPEAT, SCORABLE, Confidence, Sheet, WantedColumns, listing
from onrecord_schemas.errors import Refused

PASSED = {"passed": True, "failed": False}
UNMEASURED = "the test was skipped or xfailed (see pytest's --runxfail), or ended in an error and not an assertion"
HIDDEN_ATTEMPTS = (
    "some tests passed only when run again, and pytest does not say whether an outage or a wrong answer came first; "
    "run without --reruns, or use `passed_at_last and attempts == 1` for the first attempt, or `passed_at_last`"
)
UNVOUCHED = "JUnit XML counts only the tests that ran, even if the session stopped early"
# Maven's elements for a test's other attempts.
_ATTEMPTS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_ROOT = re.compile(r"(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*)*<(?:!DOCTYPE\s+)?testsuites?[\s/>\[]", re.DOTALL)
_EXCEPTION = re.compile(
    r"[\w.]*(?:Error|Exception|Timeout)\b|(?:[\w<>]+\.)+[A-Z]\w*(?=:|$)|(?:[A-Z]+[a-z]+){2,}+(?=:|$)|Failed: Timeout"
)
_OUTAGE = re.compile(r"connect|time_?d?out|rate_?limit|unavailable|overload|throttl|socket|http|api\w*error", re.I)
# pytest-repeat ends a name with the repeat's number and their count, as in test_sum[small-2-5].
_REPEATED = re.compile(r"(.*)[\[-](\d{1,6})-(\d{1,6})\]", re.DOTALL)


class _Test(msgspec.Struct):
    suite: str
    classname: str
    name: str
    time: str | None
    status: str = "passed"
    attempts: int = 1
    # Whether an earlier attempt failed. None where the file does not tell that from an outage.
    failed_before: bool | None = False
    exception: str | None = None
    properties: dict[str, str | None] = {}

    @property
    def id(self) -> str:
        return f"{self.classname}::{self.name}" if self.classname else self.name

    @property
    def is_own_failure(self) -> bool:
        """Whether it may be scored as a failure. A slow answer is the system's fault, but a lost connection is not."""
        exception = re.sub(r"(?i)time_?d?out", "", self.exception or "")
        return self.status in ("raised", "xfailed") and not _OUTAGE.search(exception)


class _Suite(msgspec.Struct):
    """An open <testsuite>, with how many tests and faults came before it."""

    header: dict[str, str]
    first_test: int
    first_fault: int


def recognise(file: File) -> Confidence:
    return Confidence.HARNESS if _ROOT.match(file.opening) else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    wanted = wanted.also_under("properties")
    report = _Report(wanted)
    _parse(file, report)
    sheet = from_log("junit", _records(report.tests), wanted)
    hidden = any(test.failed_before is None and test.status == "passed" for test in report.tests)
    properties = [name for name in sheet.header if name.startswith("properties.")]
    sheet.facts = dict.fromkeys(properties, ColumnFacts(blank_because="the test did not record the property")) | {
        "passed": ColumnFacts(True, (0, 1), refusal=HIDDEN_ATTEMPTS if hidden else None, blank_because=UNMEASURED),
        "passed_at_last": ColumnFacts(True, (0, 1), blank_because=UNMEASURED),
        "status": ColumnFacts(blank_because=UNMEASURED),
        "time": ColumnFacts(False, blank_because=UNMEASURED),
    }
    sheet.lift("properties")
    sheet.score_columns, sheet.unvouched = ["passed"], UNVOUCHED
    sheet.created, sheet.notes = min(report.starts, default=None), list(_notes(report))
    if len(report.models) > 1:
        raise Refused(f"its suites name the models {listing(sorted(report.models))}; give each model a file of its own")
    name_model(sheet, next(iter(report.models), None))
    return sheet


def _parse(file: File, report: "_Report") -> None:
    def refuse_doctype(*_: object) -> None:
        raise Refused("it has a DOCTYPE, which JUnit XML never needs and whose entities are unsafe; remove it")

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = report.start, report.end
    fed = 0
    try:
        for block in _blocks(file):
            parser.Parse(block)
            fed += len(block)
            within(MAX_RECORD_BYTES, fed - parser.CurrentByteIndex, "a tag")
            file.advance(len(block))
        parser.Parse(b"", True)
    except (expat.ExpatError, LookupError) as error:
        raise Refused(f"it is cut off, or is not valid XML: {error}") from error
    except Refused as error:
        raise Refused(f"line {parser.CurrentLineNumber}: {error}") from error


def _blocks(file: File) -> Iterator[bytes | str]:
    """A file that was saved again as UTF-16 may still declare UTF-8."""
    if file.encoding.startswith("utf-8"):
        yield from file.blocks()
    else:
        with file.text() as text:
            yield from iter(lambda: text.read(MIB), "")


class _Report:
    """Takes the parser's events. The text of elements, which is most of a large file, is never held."""

    def __init__(self, wanted: WantedColumns) -> None:
        self.tests: list[_Test] = []
        self.starts: list[datetime] = []
        self.models: set[str] = set()
        self.interrupted = False
        self._wanted = wanted
        self._suites: list[_Suite] = []
        self._test: _Test | None = None
        self._earlier: dict[str, _Test] = {}
        self._property_names: set[str] = set()
        self._depth = self._faults = 0
        self._by_pytest = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        at_most(MAX_NESTING, self._depth, "levels of nesting")
        if self._test:
            self._describe(self._test, tag, attributes)
        elif tag == "testcase":
            suite, get = self._suites[-1].header.get("name", "") if self._suites else "", attributes.get
            self._test = _Test(suite, get("classname", ""), get("name", ""), get("time"))
            # GoogleTest and CTest mark a disabled test in this way alone.
            if get("status") in ("notrun", "disabled", "skipped"):
                self._test.status = "skipped"
        elif tag in ("testsuites", "testsuite"):
            self._open_suite(attributes)
        elif tag == "property" and attributes.get("name") == "model" and attributes.get("value"):
            self.models.add(attributes["value"])
        elif tag in ("failure", "error"):
            raise Refused(f"a suite has an <{tag}> of its own, so its tests are no measurement; run it again")

    def end(self, tag: str) -> None:
        self._depth -= 1
        if tag == "testcase" and self._test:
            self._add(self._test)
            self._test = None
        elif tag in ("testsuites", "testsuite") and not self._test:
            self._check_counts(self._suites.pop())

    def _open_suite(self, header: dict[str, str]) -> None:
        self._suites.append(_Suite(header, len(self.tests), self._faults))
        self._earlier = {}
        self._by_pytest = any(suite.header.get("name") in ("pytest", "pytest tests") for suite in self._suites)
        try:
            start = datetime.fromisoformat(header.get("timestamp", ""))
            # Before it wrote the zone, pytest wrote local time. Ant's convention is UTC.
            self.starts.append(start.astimezone(UTC) if start.tzinfo or self._by_pytest else start.replace(tzinfo=UTC))
        except (ValueError, OverflowError):
            pass

    def _describe(self, test: _Test, tag: str, attributes: dict[str, str]) -> None:
        kind, message = attributes.get("type", ""), attributes.get("message", "")
        raised = _EXCEPTION.match((kind or message)[:200])
        exception = raised[0] if raised else None
        self._faults += tag in ("failure", "error", *_ATTEMPTS)
        if tag == "property" and (name := attributes.get("name")):
            self._property_names.add(name)
            at_most(MAX_COLUMNS, len(self._property_names), "columns")
            test.properties[name] = attributes.get("value") if f"properties.{name}" in self._wanted else None
        elif tag in _ATTEMPTS:
            test.attempts += 1
            test.failed_before = test.failed_before or (tag.endswith("Failure") and self._is_verdict(exception))
        elif tag == "failure":
            if not message.startswith("[XPASS(strict)]"):
                test.status, test.exception = "failed" if self._is_verdict(exception) else "raised", exception
        elif tag == "error" and test.status not in ("failed", "raised"):
            test.status = "error"
        elif tag == "skipped" and test.status == "passed":
            test.status = "xfailed" if kind == "pytest.xfail" and not message.startswith("[NOTRUN]") else "skipped"
        elif tag == "testcase":
            raise Refused("a <testcase> is inside another")

    def _is_verdict(self, exception: str | None) -> bool:
        """pytest calls any exception in a test a failure. Other runners' assertions go by many names."""
        if not exception or "assert" in exception.lower():
            return True
        return not (self._by_pytest or _OUTAGE.search(exception))

    def _add(self, test: _Test) -> None:
        """pytest lists a test again if its teardown fails too, and writes each attempt before the last as a pass."""
        earlier = self._earlier.get(test.id)
        if not test.name:
            if not self._by_pytest:
                raise Refused("a <testcase> has no name")
            self.interrupted = True
        elif earlier and earlier.status == "passed":
            earlier.status, earlier.exception, earlier.time = test.status, test.exception, test.time
            earlier.properties, earlier.attempts = test.properties, earlier.attempts + 1
            earlier.failed_before = None
        elif not (earlier and earlier.status in ("failed", "raised") and test.status == "error"):
            self.tests.append(test)
            at_most(MAX_ROWS, len(self.tests), "rows")
            if self._by_pytest:
                self._earlier[test.id] = test

    def _check_counts(self, suite: _Suite) -> None:
        counts = {key: int(value) for key, value in suite.header.items() if value.isdecimal() and len(value) < 12}
        listed = len(self.tests) - suite.first_test
        if counts.get("failures", 0) + counts.get("errors", 0) > self._faults - suite.first_fault:
            raise Refused("a suite counts more failures and errors than it lists; have the runner write it again")
        if self._by_pytest and counts.get("tests", listed) < listed:
            raise Refused("a suite lists more tests than it counts, as when a rerun is interrupted; run it again")


def _records(tests: Sequence[_Test]) -> Iterator[Record]:
    repeats = _repeats(tests)
    for test in tests:
        id, repeat = repeats.get(test.id, (test.id, 1))
        measured = test.status in PASSED
        yield {
            ID: id,
            **({REPEAT: repeat} if repeats else {}),
            FAILED: not measured,
            SCORABLE: measured or test.is_own_failure,
            "passed": PASSED[test.status] and test.failed_before is False if measured else None,
            "passed_at_last": PASSED.get(test.status),
            "status": test.status if measured else None,
            "cause": None if measured else test.status,
            "error": not measured,
            "exception": test.exception,
            "attempts": test.attempts,
            "time": test.time if measured else None,
            "suite": test.suite,
            "classname": test.classname,
            "function": test.id.partition("[")[0],
            "properties": test.properties if measured else dict.fromkeys(test.properties),
        }


def _repeats(tests: Sequence[_Test]) -> dict[str, tuple[str, int]]:
    """The case and the repeat of each test whose function's names all end in 1-N up to N-N, equally often."""
    functions = defaultdict(list)
    for test in tests:
        if test.name.endswith("]"):
            functions[test.id.partition("[")[0]].append(_REPEATED.fullmatch(test.id))
    repeats: dict[str, tuple[str, int]] = {}
    for matches in functions.values():
        found = list(filter(None, matches))
        endings = Counter((int(match[2]), int(match[3])) for match in found)
        is_series = endings.keys() == {(number + 1, len(endings)) for number in range(len(endings))}
        if len(found) == len(matches) and len(endings) > 1 and is_series and len(set(endings.values())) == 1:
            for match in found:
                has_parameters = "[" in match[1]
                repeats[match[0]] = (f"{match[1]}]" if has_parameters else match[1], int(match[2]))
    return repeats


def _notes(report: _Report) -> Iterator[str]:
    if report.interrupted:
        yield "the test session was interrupted"
    if rerun := sum(test.attempts > 1 for test in report.tests):
        yield f"{rerun:,} of the tests were run again after a failure"
