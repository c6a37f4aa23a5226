"""Which arms a row compares, and in which order their answers were shown."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from onrecord.inputs.arms import USUAL_ARM_COLUMN, ArmPart, split_by_arm
from onrecord.inputs.arrays import Array, Mask, from_numpy, from_strings, to_numpy
from onrecord.inputs.cells import Cells, filled_rows
from onrecord.inputs.numerals import WORDS
from onrecord.inputs.preferences.one_hot import OUTCOMES, add_winner
from onrecord.inputs.sheet import ARM, ID, Sheet, fold, listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, Plan
from onrecord_workers.evidence import Codes, Numbers

# AlpacaEval's. It shuffles the two answers itself, so these say who was compared, but not who came first.
GENERATORS = ("generator_1", "generator_2")
# Its reader has merged the two orders, and gives each model a row with its own share of the win.
MT_BENCH = "mt-bench"
_STEMS = ("model", "system", "arm", "candidate", "variant")
SIDES = (
    *((f"{stem}_{a}", f"{stem}_{b}") for stem in _STEMS for a, b in ("ab", "12")),
    *((f"{a}_{stem}", f"{b}_{stem}") for stem in _STEMS for a, b in (("first", "second"), ("left", "right"))),
    *(("a", "b"), ("first", "second"), ("left", "right"), ("shown_first", "shown_second")),
)
_NAMES_THE_FIRST = (*(first for first, _ in SIDES), "first_shown")
# A row's result is often that of the system in one of these columns, against the one in another.
SUBJECTS = ("model", "system", "candidate", "player")
_OPPONENTS = ("opponent", "against", BASELINE)
_FLAGS = {"challenger_first": 1, "baseline_first": 0}
_CHALLENGER_PLACES = ("challenger_position", "challenger_side")
_ORDERS = ("order", "swap", "swapped", "flipped", "reversed", "position")
COLUMNS = (
    *GENERATORS,
    *(name for pair in SIDES for name in pair),
    *_NAMES_THE_FIRST,
    *_FLAGS,
    *_CHALLENGER_PLACES,
    *_ORDERS,
    *SUBJECTS,
    *_OPPONENTS,
    CHALLENGER,
)

FIRST, SECOND = ("a", "1", "first", "left"), ("b", "2", "second", "right")
_ORDER_WORDS = {"ab", "ba", "a_b", "b_a", "forward", "reverse", "reversed", "original", "normal", "swapped", "flipped"}


class Showing(NamedTuple):
    """For each row: a name for its order, and 1 where the challenger came first. Either may be unknown."""

    order: Array | None = None
    challenger_first: Numbers | None = None


def wanted_columns(plan: Plan) -> list[str]:
    """Those that are read beside the plan's own, where the file has them."""
    return [*COLUMNS, *OUTCOMES, *filter(None, [plan.evidence.first])]


def spellings(cells: Cells) -> tuple[list[str], Codes]:
    """A column's distinct values, and each row's position among them, or -1 where it is blank."""
    encoded = cells.text.dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices, np.int32, -1)


def looked_up(cells: Cells, known: Mapping[str, float]) -> Numbers:
    """NaN where a cell is none of the known words."""
    words, codes = spellings(cells)
    return np.array([*(known.get(fold(word), np.nan) for word in words), np.nan])[codes]


def names_of(plan: Plan, key: str) -> set[str]:
    """What a file may call an arm, and no other arm."""
    others = {fold(name) for other, arm in plan.arms.items() if other != key for name in (other, arm.name)}
    return {fold(key), fold(plan.arms[key].name)} - others


def arm_words(plan: Plan, key: str) -> dict[str, float]:
    """1 for each name of this challenger, and 0 for each of the baseline."""
    generic = {CHALLENGER} - {fold(arm.name) for arm in plan.arms.values()}
    return dict.fromkeys(names_of(plan, key) | generic, 1.0) | dict.fromkeys(names_of(plan, BASELINE), 0.0)


def side_columns(plan: Plan, sheet: Sheet) -> tuple[str, str] | None:
    """The two columns that name the systems of each comparison. Under most such names, they could hold answers."""
    names = dict.fromkeys((name for key in plan.arms for name in (fold(key), fold(plan.arms[key].name))), 1.0)
    for pair in () if sheet.format == MT_BENCH else (*SIDES, GENERATORS):
        first, second = map(sheet.find, pair)
        if not (first and second):
            continue
        is_sure = pair[0].startswith(("model", "system"))
        if is_sure or any((looked_up(Cells(sheet, column), names) == 1).any() for column in (first, second)):
            return first, second
    return None


def split_by_challenger(
    plan: Plan, sheets: Sequence[Sheet], keys: Sequence[str], id: str, *, own: bool, every_arm: bool
) -> list[ArmPart]:
    """Each challenger's comparisons with the baseline. The sheets are one challenger's `own`, or else hold them all."""
    for sheet in sheets:
        add_winner(sheet)
    if len(sheets) == 1 and (columns := side_columns(plan, sheets[0])):
        return _pairs(plan, sheets[0], columns, keys, every_arm=every_arm or own)
    is_long = any(sheet.find(plan.evidence.arm, ARM, USUAL_ARM_COLUMN) for sheet in sheets)
    alone = own or (len(keys) == 1 and not is_long and not plan.evidence.arm)
    parts = split_by_arm(plan, sheets, keys, id, own=alone, every_arm=every_arm)
    return [_against_baseline(plan, part) for part in parts]


def _pairs(
    plan: Plan, sheet: Sheet, columns: tuple[str, str], keys: Sequence[str], *, every_arm: bool
) -> list[ArmPart]:
    id = sheet.require(plan.evidence.id, ID)
    rows = filled_rows(sheet, id)
    rows = np.arange(sheet.rows) if rows is None else rows
    sides = [Cells(sheet, column, rows) for column in columns]
    for cells in sides:
        if cells.text.null_count:
            cells.refuse(int(cells.blank().argmax()), "it is blank, so nothing says who was compared")
        _refuse_misspelt(plan, cells)
    parts = []
    for key in keys:
        known = dict.fromkeys(names_of(plan, key), 1.0) | dict.fromkeys(names_of(plan, BASELINE), 0.0)
        if (is_its := looked_up(sides[0], known) + looked_up(sides[1], known) == 1).any():
            parts.append(ArmPart(sheet, id, rows[is_its], arm=key))
        elif every_arm or (key == keys[-1] and not parts):
            held = listing(dict.fromkeys(name for cells in sides for name in spellings(cells)[0]))
            raise Refused(
                f"{sheet.name}: no row compares {plan.arms[key].name!r} with {plan.arms[BASELINE].name!r}; "
                f"the columns {listing(columns)} hold {held}"
            )
    return [replace(parts[0], left_out=len(rows) - sum(map(len, parts))), *parts[1:]]


def _refuse_misspelt(plan: Plan, cells: Cells) -> None:
    """Rows about other systems are left out, so a stray mark in an arm's name would drop its results."""

    def plain(name: str) -> str:
        return fold(unicodedata.normalize("NFKC", name)).strip(".,;:'\"`*_")

    names = {name for key in plan.arms for name in names_of(plan, key)}
    words, codes = spellings(cells)
    for code, word in enumerate(words):
        if fold(word) not in names and plain(word) in names:
            cells.refuse(int((codes == code).argmax()), f"{word!r} looks like {plain(word)!r}; spell it one way")


def _against_baseline(plan: Plan, part: ArmPart) -> ArmPart:
    """A table of each arm's own scores must not pass for one of preferences, nor a win over a third system."""
    sheet, name = part.sheet, plan.arms[BASELINE].name
    if sheet.format == MT_BENCH:
        duel = " and ".join(sorted([name, plan.arms[part.arm].name]))
        if (
            not sheet.find("against")
            or not (met := looked_up(part.cells("against"), {fold(name): 1, fold(duel): 1}) == 1).any()
        ):
            raise Refused(f"{sheet.name}: it does not compare {plan.arms[part.arm].name!r} with {name!r}")
        return part.where(met)
    column = sheet.find(plan.evidence.arm, ARM, USUAL_ARM_COLUMN)
    if column and (is_own := looked_up(Cells(sheet, column), dict.fromkeys(names_of(plan, BASELINE), 1.0)) == 1).any():
        problem = 'the baseline has results of its own, so these are no preferences; use design = "paired"'
        Cells(sheet, column).refuse(int(is_own.argmax()), problem)
    _require_usual_roles(plan, part)
    return part


def _require_usual_roles(plan: Plan, part: ArmPart) -> None:
    """A column that names the opponent or the challenger of each row must agree with the plan."""
    for name in (*_OPPONENTS, CHALLENGER):
        if column := part.sheet.find(name):
            key, cells = part.arm if name == CHALLENGER else BASELINE, part.cells(column)
            shares = looked_up(cells, arm_words(plan, part.arm))
            # With no arm's name in it, the column holds something else, such as answers.
            if np.isfinite(shares).any() and (wrong := shares != float(key != BASELINE)).any():
                cure = "keep only such rows, or name the two systems in model_a and model_b"
                cells.refuse(int(wrong.argmax()), f"the plan expects {plan.arms[key].name!r} here; {cure}")


def showing(plan: Plan, part: ArmPart) -> Showing:
    sheet, pair = part.sheet, side_columns(plan, part.sheet)
    if sheet.format == MT_BENCH:
        return Showing()
    if plan.evidence.first:
        return _known(_all_of(part.cells(sheet.require(plan.evidence.first)), _first_words(plan, part.arm)))
    found = next(_stated(plan, part, pair), None)
    if pair and fold(pair[0]) != GENERATORS[0]:
        first = looked_up(part.cells(pair[0]), arm_words(plan, part.arm))
        # Where the two columns never change places, another column may say that the answers did.
        if found is None or first.min() < first.max() or len(pc.unique(found.order)) < 2:
            return _known(first)
    return found or Showing()


def _stated(plan: Plan, part: ArmPart, pair: tuple[str, str] | None) -> Iterator[Showing]:
    """The order, by each single column that gives it."""
    places = dict.fromkeys(FIRST, 1.0) | dict.fromkeys(SECOND, 0.0)
    readings = dict.fromkeys((*_NAMES_THE_FIRST, *_ORDERS), _first_words(plan, part.arm))
    readings |= dict.fromkeys(_CHALLENGER_PLACES, places)
    for name, true in _FLAGS.items():
        flags = {word: value for word, value in WORDS.items() if value == value} | {"1": 1, "0": 0}
        readings[name] = {word: float(value == true) for word, value in flags.items()}
    for name, known in readings.items():
        column = part.sheet.find(name)
        if column and column not in (pair or ()) and not np.isnan(looked_up(part.cells(column), known)).all():
            yield _known(_all_of(part.cells(column), known))
    # These tell the two orders apart, which is enough to weigh them equally, but not who was in which place.
    for name in filter(None, (*_ORDERS, plan.evidence.repeat)):
        if column := part.sheet.find(name):
            words, codes = spellings(cells := part.cells(column))
            folded = [fold(word) for word in words]
            usual = {*_ORDER_WORDS, *_first_words(plan, part.arm), *FIRST[2:], *SECOND[2:]}
            is_order = name in _ORDERS[:-1] or set(folded) <= (usual | {*places, "0"} if name in _ORDERS else usual)
            if is_order and 0 < len(set(folded)) <= 2:
                _refuse_unknown(cells, codes < 0)
                yield Showing(from_strings([f"order {word}" for word in folded]).take(from_numpy(codes)))


def _first_words(plan: Plan, key: str) -> dict[str, float]:
    """Such as `new`, `new first` and `new vs old`."""
    arms = arm_words(plan, key)
    both = {
        f"{one}{mark}{other}": value
        for one, value in arms.items()
        for other in arms
        for mark in ("_", ",", ",_", "_vs_")
        if arms[other] != value
    }
    return both | {f"{name}_first": value for name, value in arms.items()} | arms


def _all_of(cells: Cells, known: Mapping[str, float]) -> Numbers:
    found = looked_up(cells, known)
    _refuse_unknown(cells, np.isnan(found))
    return found


def _refuse_unknown(cells: Cells, unknown: Mask) -> None:
    if unknown.any():
        text = cells.text[at := int(unknown.argmax())].as_py()
        cells.refuse(at, f"{repr(text[:80]) if text else 'a blank'} does not say which of the two arms was shown first")


def _known(challenger_first: Numbers) -> Showing:
    names = from_strings([f"{BASELINE} first", f"{CHALLENGER} first"])
    return Showing(names.take(from_numpy(challenger_first.astype(np.int64))), challenger_first)
