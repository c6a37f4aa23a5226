"""Ship the challenger or keep the baseline, by a rule fixed before the results existed."""

from typing import TYPE_CHECKING

from onrecord_schemas.errors import NotAuthorized, NotFound, OnrecordError, Refused, Tampered, Unreachable

# Nothing heavy is imported until it is used, since every command line passes through here.
if TYPE_CHECKING:
    from collections.abc import Mapping

    from onrecord.client import Client
    from onrecord.client.asynchronous import AsyncClient
    from onrecord.client.settings import PathLike
    from onrecord.inputs import Table
    from onrecord.plans import PlanSource
    from onrecord_schemas.packet import Packet

__version__ = "0.2.0"
__all__ = [
    "NotAuthorized",
    "NotFound",
    "OnrecordError",
    "Refused",
    "Tampered",
    "Unreachable",
    "open",
    "open_async",
    "preview",
]


def open(ledger: "PathLike | None" = None, *, home: "PathLike | None" = None) -> "Client":
    """A client for a folder, a git remote, Redis or a service. The defaults are those of the command line."""
    from onrecord.client import Client

    return Client(ledger, home=home)


def open_async(ledger: "PathLike | None" = None, *, home: "PathLike | None" = None) -> "AsyncClient":
    """The same client, with every verb awaitable."""
    from onrecord.client.asynchronous import AsyncClient

    return AsyncClient(open(ledger, home=home))


def preview(
    plan: "PlanSource",
    results: "Table | None" = None,
    *,
    baseline: "Table | None" = None,
    challenger: "Table | None" = None,
    arms: "Mapping[str, Table] | None" = None,
    side: "Table | None" = None,
) -> "Packet":
    """The packet that these results would get. It never binds and touches no ledger: it is for simulations."""
    from onrecord.client.preview import preview
    from onrecord.inputs.submission import Results, by_arm

    return preview(plan, Results(results, by_arm(baseline, challenger, arms), side))
