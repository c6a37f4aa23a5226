"""Runs that a gateway relays for a publisher."""

from onrecord_ledger.projections.documents import HandledPublication, LedgerInfo
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.context import CommandContext, Unchanged, access_of, require_role
from onrecord_schemas.errors import NotAuthorized
from onrecord_schemas.record.commands import Signed, SubmitRun, read_publication


def runner_of(state: State, context: CommandContext, command: SubmitRun) -> str | Unchanged:
    """The member whose run this is, unless it is a publication that the ledger already holds."""
    require_role(context.access, ("worker",) if command.publication else ("runner",))
    if command.publication is None:
        return context.by
    publisher = _publisher(state, context, command, command.publication)
    handled = state.get(HandledPublication, publication_id(command.publication))
    return Unchanged(handled.seq) if handled else publisher


def publication_id(signed: Signed) -> str:
    return f"{signed.actor}:{read_publication(signed).key}"


def _publisher(state: State, context: CommandContext, command: SubmitRun, signed: Signed) -> str:
    access = access_of(state, signed.actor, context.time)
    require_role(access, ("runner",))
    publication = read_publication(signed)
    if (publication.ledger, publication.experiment) != (state.need(LedgerInfo, "").ledger, command.experiment):
        raise NotAuthorized("the publication was signed for another ledger or experiment")
    files = {(file.digest, file.arm) for file in publication.files}
    same_files = {file.digest for file in publication.files} == {source.digest for source in command.sources}
    same_arms = all({(s.digest, s.arm), (s.digest, None)} & files for s in command.sources)
    same_identity = all(
        publication.identity.get(arm, {}).get(name) == value
        for arm, identity in command.identity.items()
        for name, value in identity.items()
    )
    if not (same_files and same_arms and same_identity and publication.line == command.line):
        raise NotAuthorized("the run holds other files, identities or another line than the publisher signed")
    return access.name
