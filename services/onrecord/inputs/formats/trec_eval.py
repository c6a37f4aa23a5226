"""What `trec_eval -q` prints: a measure, a query and a value on each line, and last the query `all`."""

import re

from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_COLUMNS, MAX_ROWS, MAX_VALUES, at_most
from onrecord.inputs.records import from_log
from onrecord.inputs.sheet import ID, Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

ALL = "all"
SHARES = re.compile(
    r"(map|ndcg|Rndcg|P|recall|success|recip_rank|Rprec|R-prec|bpref|infAP|iprec_at_recall|relative_P|set|11pt_avg|rbp)"
    r"(?!_resid)([_\d]\S*)?"
)
OTHERS = r"num_\w+|runid|relstring\S*|gm_\w+|utility\S*|unj_\d+|rbp_resid\S*|G|binG|yaap|prefs_\w+"
MEASURE = rf"({SHARES.pattern}|{OTHERS})"
# A table's header would have no number at its end. Its title might, but the header follows that.
FIRST_LINES = re.compile(
    rf"{MEASURE}[ \t]+(all[ \t]+\S+|\S+[ \t]+(-?([\d.]\S*|nan|inf)|'\S*'))[ \t]*[\r\n]\s*"
    r"(\Z|[^\s,;]+[ \t]+(all[ \t]+\S+|\S+[ \t]+(-?([\d.]\S*|nan|inf)|'\S*'))[ \t]*([\r\n]|\Z))"
)
# trec_eval pads each measure's name, which shows its lines even under something that a wrapper printed first.
PADDED_LINE = re.compile(rf"^(?=[\w. ]{{22}}\t){MEASURE} +\t\S+\t-?[\d.]+\r?$", re.MULTILINE)
# The number of relevant documents differs where the runs were scored against different judgments.
JUDGMENTS = "num_rel"
TEXT = ("runid", "relstring")


def recognise(file: File) -> Confidence:
    ours = FIRST_LINES.match(file.opening) or PADDED_LINE.search(file.opening, endpos=2000)
    return Confidence.HARNESS if ours else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    queries, measures = _values(file, wanted)
    overall = queries.pop(ALL, None)
    if not queries:
        raise Refused("it has only the means over all queries; run trec_eval with -q")
    records = ({ID: query, "query": query, **dict.fromkeys(measures), **values} for query, values in queries.items())
    sheet = from_log("trec_eval", records, wanted, [JUDGMENTS])
    sheet.facts = {name: _facts(name, (overall or {}).get(name)) for name in measures}
    sheet.score_columns = sorted(filter(SHARES.fullmatch, measures), key=lambda name: name != "map")
    sheet.question_columns = [JUDGMENTS] if JUDGMENTS in measures else []
    if overall is None:
        sheet.unvouched = "it does not end with trec_eval's lines for all queries"
    elif (counted := overall.get("num_q", len(queries))) != len(queries):
        sheet.unvouched = f"it lists {len(queries):,} queries, and trec_eval averaged over {counted:,.0f}"
    return sheet


def _values(file: File, wanted: WantedColumns) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Each query's wanted values, and the name of every measure that some query has."""
    queries: dict[str, dict[str, float]] = {}
    kept: dict[str, bool] = {}
    with file.text(file.scanned.encoding) as text:
        for number, line in enumerate(text, 1):
            if not (fields := line.split()) or fields[0].startswith(TEXT):
                continue
            try:
                measure, query, digits = fields
                value = float(digits)
            except ValueError:
                raise Refused(f"line {number} is not a measure, a query and a number, as trec_eval writes") from None
            if query != ALL and measure not in kept:
                kept[measure] = measure in wanted or measure == JUDGMENTS
            if query not in queries:
                queries[query] = {}
                at_most(MAX_ROWS, len(queries), "rows")
            if measure in queries[query]:
                raise Refused(f"line {number} gives {measure[:120]} again for one query; keep one run in a file")
            if query == ALL or kept[measure]:
                queries[query][measure] = value
            if len(kept) > MAX_COLUMNS or number > MAX_VALUES:
                at_most(MAX_COLUMNS, len(kept), "columns")
                at_most(MAX_VALUES, number, "values")
    return queries, list(kept)


def _facts(measure: str, overall: float | None) -> ColumnFacts:
    headlines: dict[str | None, float] = {} if overall is None else {None: overall}
    if measure.startswith("gm_"):
        return ColumnFacts(True, refusal="trec_eval's figure is a geometric mean")
    if SHARES.fullmatch(measure):
        return ColumnFacts(True, (0, 1), summary="mean", headlines=headlines)
    return ColumnFacts(summary="sum" if measure.startswith("num_") else "mean", headlines=headlines)
