"""`onrecord ui`: the pages alone, on loopback."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress

from onrecord.client.local import LocalLedger, require_no_earlier_service
from onrecord.client.session import Session
from onrecord.render.terminal import plain
from onrecord.server.pages.local import LocalEntry
from onrecord.server.pages.routes import router
from onrecord.server.web import bind, listen, web_app
from onrecord_schemas.errors import NotFound, Refused, Tampered


def launch(session: Session, port: int, read_only: bool, announce: Callable[[str, str], None]) -> None:
    """Serves until it is interrupted. `announce` is given the link, and the advice that holds it."""
    if not isinstance(session.ledger, LocalLedger):
        raise Refused(f"that service has its own pages; open {session.location!r}/")
    with suppress(Tampered):
        # A store that does not answer at all has no pages to show.
        session.ledger.reader.last()
    if damage := session.damage():
        # An auditor most needs the pages when the ledger is damaged.
        print(f"onrecord: the pages are read-only: {plain(damage)}", file=sys.stderr)
        read_only = True
    elif session.ledger.reader.last() is None:
        raise NotFound(f"there is no ledger at {session.location!r}; `onrecord preregister PLAN` starts one")
    if not read_only:
        try:
            require_no_earlier_service(session.location, session.ledger.store)
        except Refused as refusal:
            # Signing in would write, and so fail.
            print(f"onrecord: the pages are read-only: {plain(refusal)}", file=sys.stderr)
            read_only = True
    listener = bind("127.0.0.1", port)
    local = LocalEntry(session, listener.getsockname()[1], read_only=read_only)
    app, sponsor = web_app(router(session.ledger, local)), local.sponsor()
    right = f"read, and sign overrides as {sponsor.name}" if sponsor else "read"
    asked = sys.stdin is not None and sys.stdin.isatty()
    keys = "Enter opens it; Ctrl-C stops." if asked else "Ctrl-C stops."
    announce(local.link, f"This link works once, and lets a browser {right}:\n\n  {local.link}\n\n{keys}")
    sys.stdout.flush()
    if asked:
        threading.Thread(target=_open_on_enter, args=[local], daemon=True).start()
    listen(app, listener)


def _open_on_enter(local: LocalEntry) -> None:
    shown = local.link
    # Unbuffered, since a thread that holds the lock of `sys.stdin` aborts the interpreter at exit.
    while os.read(sys.stdin.fileno(), 1024):
        if (link := local.link) != shown:
            print(f"A new link, which also works once:\n\n  {link}\n", file=sys.stderr)
        webbrowser.open(shown := link)
