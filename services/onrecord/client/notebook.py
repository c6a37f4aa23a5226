"""Lets a verdict show itself as its memo."""

from onrecord.client.reports import memo_of
from onrecord.client.session import Session
from onrecord_schemas.views import Verdict


def with_memo(verdict: Verdict, session: Session) -> Verdict:
    """The memo is written each time that it is shown, so it knows of any override or amendment since."""

    def write() -> str:
        from onrecord.render.notebook import notebook_html

        return notebook_html(memo_of(session, verdict.experiment, verdict.seq))

    vars(verdict)["write_memo"] = write
    return verdict
