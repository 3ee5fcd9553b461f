"""The leaderboard and the home page's forms, for a visitor without JavaScript."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_visitor_without_javascript_filters_and_finds_on_a_phone(browser, site):
    page = browser.new_page(
        base_url=site.url, java_script_enabled=False, viewport={"width": 375, "height": 800}
    )
    page.goto("/leaderboard/")
    for label, value in {"Tunnel": "none", "Topology": "forwarding", "Direction": "download"}.items():
        page.get_by_label(label, exact=True).select_option(value)
    page.get_by_label("Name, alias or SoC").fill("wr841n v8")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#ranking .figure")).to_have_text("at least 94.2 Mbit/s")
    page.locator("#other-boards").get_by_role("link", name="up to 200 B", exact=True).click()
    expect(page.locator("#ranking")).to_contain_text("76 B")

    page.goto("/")
    expect(page.locator("#missing")).to_contain_text("no WireGuard result")
    page.get_by_role("button", name="Find routers").click()
    expect(page.locator("#link-limited")).to_contain_text("TL-WR841N")

    page.goto("/")
    page.locator("#ask-tunnel select").select_option(index=1)
    page.get_by_role("button", name="Compare its tunnels").click()
    expect(page).to_have_url(re.compile(r"/models/\d+/#tunnels$"))
