import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.test_first_job import log_in

pytestmark = pytest.mark.slow


def tab_to(page, locator):
    for _ in range(80):
        if locator.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {locator}")


def test_a_design_is_built_by_keyboard_with_its_yaml_and_size_in_view(site, page):
    log_in(page, site)
    page.goto("/plans/build/")
    keys, status, source = page.keyboard, page.locator("#plan-status"), page.locator("#plan-yaml")

    tab_to(page, page.get_by_label("Tunnel to add"))
    keys.type("OpenVPN")
    keys.press("Tab")
    keys.press("Enter")
    expect(page.locator("summary", has_text="OpenVPN")).to_be_focused()
    page.wait_for_load_state()
    transport = page.get_by_role("group", name="transport")
    tab_to(page, transport.get_by_label("tcp"))
    for key in ("Space", "Shift+Tab", "Space"):
        keys.press(key)
    expect(source).to_contain_text("transport: [tcp, udp]")
    expect(status.locator("dd").first).to_have_text("6")

    factors = page.get_by_label("factors")
    tab_to(page, factors)
    keys.type("transport, colour")
    expect(status).to_contain_text("'colour' is not in the plan")
    with page.expect_navigation():
        keys.press("Enter")
    expect(factors).to_have_value("transport, colour")

    tab_to(page, factors)
    keys.type("transport, direction")
    expect(status.locator("dd").first).to_have_text("6")
    tab_to(page, page.get_by_role("button", name="Save plan"))
    keys.press("Enter")
    expect(page.locator("#design tbody td")).to_have_text(["tcp", "udp", "upload", "download"])


def test_only_a_failed_preview_says_that_the_site_is_not_answering(site, browser):
    page = browser.new_page(base_url=site.url)
    log_in(page, site)
    page.goto("/plans/build/")
    preview = re.compile("/preview/")
    page.route(preview, lambda route: None)  # left unanswered, as by a slow site

    for text in ("one", "one, two"):
        with page.expect_request(preview):
            page.get_by_label("factors").fill(text)
    assert page.locator("#offline").is_hidden()

    page.unroute_all()
    page.context.set_offline(True)
    page.get_by_label("factors").fill("three")
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    page.get_by_label("factors").fill("four")
    expect(page.locator("#offline")).to_be_hidden()
