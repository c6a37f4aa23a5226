"""The web pages, rendered on the server from the same blocks as the memo (docs/reports.md)."""

from onrecord.server.pages.routes import router

__all__ = ["advice", "router"]


def advice(url: str) -> str:
    """How to get in, for a service to print when it starts."""
    invite = "`onrecord invite NAME --role owner` (or `--role reader`) prints one"
    return f"The pages are at {url.rstrip('/')}/. A browser enrols there once, with an invitation; {invite}."
