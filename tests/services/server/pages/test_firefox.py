"""An owner's journey in Firefox, which Playwright cannot drive unless it is Playwright's own build."""

import os
import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import JavascriptException, NoSuchElementException, StaleElementException
from marionette_driver.marionette import Marionette

from tests.services.server.support import serving
from tests.support import free_port, plan, tie

# Marionette turns telemetry and updates off. With these, Firefox also looks up no name and reaches only loopback.
OFFLINE = {"network.dns.disabled": True, "network.trr.mode": 5, "network.proxy.type": 0}
WHILE_LOADING = NoSuchElementException, StaleElementException, JavascriptException


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    program = os.environ.get("ONRECORD_TEST_FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Firefox is missing; `make test` installs it"
    monkeypatch.setenv("MOZ_DISABLE_NONLOCAL_CONNECTIONS", "1")
    places = {"workspace": str(tmp_path), "gecko_log": str(tmp_path / "firefox.log")}
    driver = Marionette(bin=program, app="fxdesktop", port=free_port(), headless=True, prefs=OFFLINE, **places)
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


def wait_for(firefox, condition):
    return Wait(firefox, timeout=30, ignored_exceptions=WHILE_LOADING).until(lambda _: condition())


def sees(firefox, text):
    wait_for(firefox, lambda: firefox.execute_script("return document.body.innerText.includes(arguments[0])", [text]))


def find(firefox, path):
    return wait_for(firefox, lambda: firefox.find_element(By.XPATH, path))


def press(firefox, name):
    find(firefox, f"//button[contains(., '{name}') and not(@disabled)]").click()


def write_override(firefox, disposition):
    find(firefox, f"//input[@value='{disposition}']").click()
    find(firefox, "//option[@value='accepted-risk']").click()
    find(firefox, "//textarea").send_keys("A naïve grader.")


def test_an_owner_enrols_reads_overrides_and_signs_out(tmp_path, firefox):
    with serving(tmp_path) as service:
        admin, memo = service.admin, f"{service.url}/experiments/trial"
        admin.preregister(plan(owner="lead"))
        firefox.navigate(f"{service.url}/sign-in#{admin.invite('lead', ['owner'])}")
        sees(firefox, "This invitation is for lead")
        press(firefox, "Enrol this browser")
        sees(firefox, "Signed in as lead")

        firefox.navigate(memo)
        sees(firefox, "No verdict yet")
        firefox.execute_script("document.body.dataset.unreloaded = 'yes'")
        admin.run("trial", **tie())
        wait_for(firefox, lambda: "No verdict yet" not in firefox.page_source)
        assert firefox.execute_script("return document.body.dataset.unreloaded") == "yes"

        firefox.navigate(f"{memo}/override")
        write_override(firefox, "revise")
        press(firefox, "Sign as lead")
        sees(firefox, "by override")
        assert [(item.by, item.reason) for item in admin.show("trial").overrides] == [("lead", "A naïve grader.")]

        firefox.navigate(f"{memo}/override")
        write_override(firefox, "adopt-challenger")
        form, cookie = firefox.current_window_handle, "{name}={value}".format(**firefox.get_cookies()[0])
        firefox.switch_to_window(firefox.open("tab")["handle"])
        firefox.navigate(memo)
        press(firefox, "Sign out")
        sees(firefox, "Sign in as lead")
        firefox.switch_to_window(form)
        press(firefox, "Sign as lead")
        find(firefox, "//form//p[@role='alert' and contains(., 'has signed out')]")
        with service.http() as session:
            assert session.get("/", headers={"Cookie": cookie}).status_code == 401
        assert not admin.gate("trial").open and admin.verify().ok
