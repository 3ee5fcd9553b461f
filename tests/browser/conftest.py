import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.services import running_site

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def site(tmp_path):
    with running_site(tmp_path / "home") as running:
        yield running


@pytest.fixture
def browser():
    """For one test only: while Playwright's event loop runs, Django refuses to use the database."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "The browser tests need Chromium on PATH"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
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
    assert errors == []
