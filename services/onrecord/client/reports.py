"""The decision memo, and the history of a standing plan."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from onrecord.client.session import Session
from onrecord_schemas.errors import Refused
from onrecord_schemas.history import POINTS, History

if TYPE_CHECKING:
    from onrecord.render.report import Report

Format = Literal["markdown", "html"]


def memo_of(session: Session, id: str, seq: int | None, *, arm: str | None = None, blind: bool = False) -> "Report":
    from onrecord.client.trust import failure_of, qualified
    from onrecord.render.context import report_context
    from onrecord.render.memo import memo

    reader, service = session._existing_reader(), session._service
    history_of = partial(service.ask_about, question="history", kind=History, flips=False) if service else None
    written = memo(reader, report_context(reader, id, seq, arm=arm, blind=blind), history_of)
    return qualified(written, failure_of(session.last_audit()))


class Reports(Session):
    def report(
        self,
        experiment: str,
        seq: int | None = None,
        *,
        arm: str | None = None,
        format: Format = "markdown",
        blind: bool = False,
    ) -> str:
        """The memo on the verdict that stands, or on the one at entry `seq`. `blind` leaves out the conclusion.

        Among several challengers it is about the one in `arm`, and by default the one that did best.
        """
        if format == "html":
            from onrecord.render.html import html as written
        elif format == "markdown":
            from onrecord.render.markdown import markdown as written
        else:
            raise Refused(f"a memo is written as markdown or html, and not as {format!r}")
        return written(memo_of(self, experiment, seq, arm=arm, blind=blind))

    def history(self, experiment: str, *, limit: int = POINTS, before: int | None = None) -> History:
        """A standing plan's newest verdicts before an entry, by commit, with the cases that flip."""
        reader = self._existing_reader()
        if self._service:
            return self._service.ask_about(experiment, "history", History, limit=limit, before=before)
        from onrecord_workers.flips import history_with_flips

        return history_with_flips(reader, experiment, limit, before)
