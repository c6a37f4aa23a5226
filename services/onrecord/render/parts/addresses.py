"""The addresses of the pages. Only HTML follows a link; every other format shows just its text."""

from onrecord.render.report import Hyperlink


def address(id: str) -> str:
    return f"/experiments/{id}"


def experiment_link(id: str, verdict: int | None = None) -> Hyperlink:
    return Hyperlink(id, f"{address(id)}?verdict={verdict}" if verdict else address(id))
