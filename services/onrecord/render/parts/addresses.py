"""The addresses of the pages. Only HTML follows a link; every other format shows just its text."""

from onrecord.render.document import Link


def address(id: str) -> str:
    return f"/experiments/{id}"


def experiment_link(id: str, verdict: int | None = None) -> Link:
    return Link(id, f"{address(id)}?verdict={verdict}" if verdict else address(id))
