import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.services import PATIENCE_S, quick_site

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# htmx logs these when a newer request replaces one. A request that fails logs another error too.
REPLACED_REQUEST = ("htmx:afterRequest", "htmx:sendAbort")


@pytest.fixture
def site(tmp_path):
    with quick_site(tmp_path / "home") as running:
        yield running


def patient(open_new):
    """A busy machine can take longer over a click than Playwright's 30 s."""

    def opened(**options):
        new = open_new(**options)
        new.set_default_timeout(PATIENCE_S * 1000)
        return new

    return opened


@pytest.fixture
def browser():
    """For one test only: while Playwright's event loop runs, Django refuses to use the database."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "The browser tests need Chromium on PATH"
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        launched.new_page, launched.new_context = patient(launched.new_page), patient(launched.new_context)
        yield launched
        launched.close()


@pytest.fixture
def page(browser, site):
    """Fails the test if the page logs an error, which is also how a breach of the CSP shows."""
    page = browser.new_page(base_url=site.url, viewport={"width": 1280, "height": 900})
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    assert [each for each in errors if each not in REPLACED_REQUEST] == []
