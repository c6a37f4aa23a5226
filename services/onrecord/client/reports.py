"""The decision memo, and the history of a standing plan."""

from typing import Literal

from onrecord.client.session import Session
from onrecord_schemas.errors import Refused
from onrecord_schemas.history import POINTS, History

Format = Literal["markdown", "html"]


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
        from onrecord.render.context import report_context
        from onrecord.render.memo import memo

        if format == "html":
            from onrecord.render.html import html as written
        elif format == "markdown":
            from onrecord.render.markdown import markdown as written
        else:
            raise Refused(f"a memo is written as markdown or html, and not as {format!r}")
        reader = self._existing_reader()
        return written(memo(reader, report_context(reader, experiment, seq, arm=arm, blind=blind)))

    def history(self, experiment: str, *, limit: int = POINTS, before: int | None = None) -> History:
        """A standing plan's newest verdicts before an entry, by commit, with the cases that flip."""
        from onrecord_workers.flips import history_with_flips

        return history_with_flips(self._existing_reader(), experiment, limit, before)
