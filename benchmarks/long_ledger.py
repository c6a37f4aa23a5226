"""The same commands and pages on a ledger of a million entries, and on one just long enough to fill each page."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import msgspec

from benchmarks.inputs import paired_tables, plan, write_plan, write_tables
from benchmarks.ledgers import ENTRIES_PER_EXPERIMENT, home_of, ledger_of
from benchmarks.measuring import Cost, medians, onrecord, timed, within
from benchmarks.serving import listening
from onrecord.server.pages.listing import PAGE
from onrecord.server.pages.signin import Proof
from onrecord_ledger.log.keys import Key

# The oldest experiment, which both ledgers have.
ID = "nightly-1"
PAGES = (
    "/",
    *(f"/experiments/{ID}{tab}" for tab in ("", "/timeline", "/plan", "/cases", "/override")),
    *(f"/registers/{name}" for name in ("links", "ladder", "predictions", "negatives", "members")),
    "/audit",
)
# Each must look at every card, since it finds at most the oldest experiment.
SEARCHES = (
    f"/?search={ID}-0",
    "/?search=absent",
    "/?show=mine",
    "/?show=expired",
    "/registers/negatives?system=absent",
)
SHORT = ENTRIES_PER_EXPERIMENT * (PAGE + 1) + 1


@contextmanager
def _signed_in(ledger: Path) -> Iterator[httpx.Client]:
    with listening(ledger, home_of(ledger), "ui", "--read-only") as announced:
        address, _, link = announced["url"].partition("/sign-in#local=")
        with httpx.Client(base_url=address, headers={"Sec-Fetch-Site": "same-origin"}, trust_env=False) as browser:
            challenge = browser.post("/sign-in/challenge").json()["challenge"]
            signed = Key().sign("access", Proof(challenge, link))
            browser.post("/sign-in", json=msgspec.to_builtins(signed)).raise_for_status()
            yield browser


def _runner(ledger: Path, folder: Path) -> Callable[[], Cost]:
    id, files = f"run-{secrets.token_hex(4)}", write_tables(folder, paired_tables(500))
    onrecord(ledger, home_of(ledger), "preregister", write_plan(folder, plan(id, standing=True)))
    command = ("run", id, "--baseline", files["baseline"], "--challenger", files["challenger"], "--identity")
    return lambda: onrecord(ledger, home_of(ledger), *command, f"commit={secrets.token_hex(4)}")


def long_ledger(work: Path, scale: float) -> None:
    length = max(int(1e6 * scale), SHORT)
    with tempfile.TemporaryDirectory(dir=work) as name:
        ledgers = ledger_of(length, work), ledger_of(SHORT, Path(name))

        def compare(what: str, trials: list[Callable[[], Cost]], rounds: int) -> None:
            long, short = medians(*trials, rounds=rounds)
            within(f"{what}, {length:,} entries", long, f"{SHORT:,} entries", short, 1.5)

        def load(browser: httpx.Client, page: str) -> Cost:
            return timed(lambda: browser.get(page).raise_for_status())

        with _signed_in(ledgers[0]) as long, _signed_in(ledgers[1]) as short:
            for page in (*PAGES, *SEARCHES):
                compare(f"page `{page.replace(ID, 'ID')}`", [partial(load, own, page) for own in (long, short)], 31)
        questions = ("show", ID), ("gate", ID, "--identity", f"commit={ID}-0"), ("list", f"{ID}-0")
        for verb, *arguments in questions:
            commands = [partial(onrecord, ledger, home_of(ledger), verb, *arguments) for ledger in ledgers]
            compare(f"`{verb}`", commands, 11)
        compare("`run`", [_runner(ledger, Path(name)) for ledger in ledgers], 11)
