"""A page of cases as cells, for the terminal and the case browser."""

import msgspec

from onrecord.render.wording import count, number
from onrecord_schemas.packet import CasePage


def case_cells(page: CasePage) -> tuple[list[str], list[tuple[str, ...]]]:
    """The header and the rows, without the columns that are empty throughout."""

    def value(amount: float | None, state: str | None) -> str:
        return "" if state is None else number(amount)

    rows = page.rows
    columns = {
        "Case": [row.id for row in rows],
        "Segment": [row.segment or "" for row in rows],
        "Cluster": [row.cluster or "" for row in rows],
        "Baseline": [value(row.baseline, row.baseline_state) for row in rows],
        "Challenger": [value(row.challenger, row.challenger_state) for row in rows],
        "State": [" → ".join(filter(None, (row.baseline_state, row.challenger_state))) for row in rows],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return list(filled), list(zip(*filled.values(), strict=True))


def transition_text(baseline: str, challenger: str) -> str:
    """A transition as one value in an address. A state can hold any character, so no separator would do."""
    return msgspec.json.encode([baseline, challenger]).decode()


def extent(page: CasePage, offset: int) -> str:
    if not page.rows:
        return f"There are only {count(page.total, 'case')}" if page.total else "No case matches"
    return f"{offset + 1:,} to {offset + len(page.rows):,} of {count(page.total, 'case')}"
