"""One entry of a ledger in git, on the pages and the command line."""

from tests.git.support import editing
from tests.services.server.pages.conftest import browser, new_page  # noqa: F401
from tests.services.server.pages.support import follow, served
from tests.support import call


def test_an_entry_opens_and_an_edited_branch_names_the_entry(owner, remote, new_page):  # noqa: F811
    seq = owner.note("trial", "First.").seq
    with served(owner, local=True, read_only=True) as (address, link):
        follow(page := new_page(), link)
        page.goto(f"{address}/entries/{seq}")
        assert owner.entry(seq).hash in page.locator("main").inner_text()
        with editing(remote) as clone:
            [path] = (path for path in clone.glob("[!.]*/**/*") if path.is_file() and b"First." in path.read_bytes())
            path.write_bytes(path.read_bytes().replace(b"First.", b"Other."))
        assert f"entry {seq}: the signature" in call("log", "--entry", seq, status=3).stderr
