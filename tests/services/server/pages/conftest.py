import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


# Playwright keeps an event loop running in this thread, which would break the `asyncio.run` of later tests.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = os.environ.get("ONRECORD_TEST_BROWSER") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def new_page(browser):
    """Opens a page in a new browser profile. A script error, or anything that the policy blocks, fails the test."""
    contexts, problems = [], []

    def opened():
        contexts.append(browser.new_context())
        page = contexts[-1].new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not problems
