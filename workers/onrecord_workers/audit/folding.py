"""One damage upsets the entries that rest on it. Their faults are told as one, so that another damage stands out."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from onrecord_schemas.views import Fault

NUMBERS_LISTED = 10


def folded(faults: Iterable[Fault], altered: Collection[int]) -> list[Fault]:
    """In the order of their entries. `altered` are those whose own bytes are in doubt, which keep their own faults."""
    ordered = sorted(faults, key=lambda fault: fault.seq)
    damage = next((fault.seq for fault in ordered if fault.kind in ("chain", "signature", "rule")), None)
    suspects = {*altered, *(fault.seq for fault in ordered if fault.kind == "signature")}
    groups: dict[object, list[Fault]] = {}
    for place, fault in enumerate(ordered):
        follows = damage is not None and fault.seq > damage and fault.seq not in suspects
        key: object = place
        if fault.kind in ("rule", "verdict") and follows:
            key = fault.kind
        elif fault.kind == "chain":
            key = fault.kind, fault.detail
        groups.setdefault(key, []).append(fault)
    return [_as_one(group, damage if isinstance(key, str) else None) for key, group in groups.items()]


def _as_one(group: list[Fault], damage: int | None) -> Fault:
    first, detail = group[0], group[0].detail
    if others := sorted({fault.seq for fault in group} - {first.seq}):
        more = f" and {len(others) - NUMBERS_LISTED:,} more" if len(others) > NUMBERS_LISTED else ""
        detail += f"; likewise at {', '.join(map(str, others[:NUMBERS_LISTED]))}{more}"
    if damage:
        detail += f". This may follow from the damage at entry {damage}"
    return replace(first, detail=detail)
