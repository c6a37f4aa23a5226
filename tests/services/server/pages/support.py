"""A running `onrecord ui`, and a ledger with something on every page."""

import json
import subprocess
import threading
from contextlib import contextmanager

import httpx
import msgspec
from playwright.sync_api import expect

from onrecord.server.pages import router
from onrecord.server.pages.local import LocalEntry
from onrecord.server.pages.signin import Proof
from onrecord.server.web import bind, web_app, web_server
from tests.services.render.support import EXAMPLES, leaking, run_example, run_hostile
from tests.support import NO_LEAKS, ONRECORD, loss, plan, tie, win


@contextmanager
def ui(*options):
    """The link that the real command prints."""
    command = [ONRECORD, "ui", "--json", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
        finally:
            process.terminate()


@contextmanager
def served(client, *, local=False, read_only=False):
    """The pages in this process: their address, and the local link if there is one."""
    listener = bind("127.0.0.1", 0)
    port = listener.getsockname()[1]
    entry = LocalEntry(client, port, read_only=read_only) if local else None
    server = web_server(web_app(router(client.ledger, entry), rate=10_000))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
        yield f"http://127.0.0.1:{port}", entry and entry.link
    finally:
        server.should_exit = True
        thread.join()


def fill(client):
    for name in EXAMPLES:
        run_example(client, name)
    client.preregister(plan("leaky", challenger={"name": "leaky"}, prediction=[0.0, 0.1], **NO_LEAKS))
    client.run("leaky", **leaking())
    client.preregister(plan("amended", bar=0.05, challenger={"name": "close"}))
    client.amend(plan("amended", bar=0.0, challenger={"name": "close"}), "Any gain is worth having.")
    client.run("amended", **tie())
    client.override("amended", "adopt-challenger", "No worse, and half the price.", ground="accepted-risk")
    client.preregister(plan("stale", challenger={"name": "stale"}))
    client.run("stale", **win(prefix="stale"))
    client.expire("stale", "The model behind both arms was replaced.")
    client.preregister(plan("overdue", due="2020-01-01"))
    client.preregister(plan("worse", challenger={"name": "worse"}))
    client.run("worse", **loss(prefix="worse"))
    client.preregister(plan("broken", challenger={"name": "broken"}))
    tables = win(prefix="broken")
    client.run("broken", baseline=tables["baseline"], challenger=tables["challenger"][2:])
    client.link("worse", "online-summaries", "shorter checkout")
    client.rung("truncation", 0, "entry", "One answer in five is cut off.")
    run_hostile(client)


def follow(page, link):
    """Opens the local link, and returns the pages' address."""
    address = link.partition("/sign-in")[0]
    page.goto(link)
    expect(page.get_by_role("heading", name="Experiments")).to_be_visible()
    return address


def enrol(page, address, invitation):
    page.goto(f"{address}/sign-in#{invitation}")
    expect(page.get_by_label("Invitation")).to_have_value(invitation)
    page.get_by_role("button", name="Enrol this browser").click()
    expect(page.get_by_role("heading", name="Experiments")).to_be_visible()


def http(address):
    """A client that sends what one of the pages' own scripts would."""
    return httpx.Client(base_url=address, headers={"Sec-Fetch-Site": "same-origin"}, trust_env=False, timeout=60)


def post_signed(session, path, key, purpose, document):
    return session.post(path, json=msgspec.to_builtins(key.sign(purpose, document)))


def sign_in(session, key, link=None):
    proof = Proof(session.post("/sign-in/challenge").json()["challenge"], link and link.partition("#local=")[2])
    return post_signed(session, "/sign-in", key, "access", proof)
