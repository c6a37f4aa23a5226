"""The addresses of the pages. Only HTML follows a link; every other format shows just its text."""

from onrecord.render.report import Hyperlink


def address(id: str) -> str:
    return f"/experiments/{id}"


def experiment_link(id: str, verdict: int | None = None, arm: str | None = None) -> Hyperlink:
    query = f"?verdict={verdict}{f'&arm={arm}' if arm else ''}" if verdict else ""
    return Hyperlink(id, address(id) + query)
