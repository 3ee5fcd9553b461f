import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_route_can_be_tried_from_the_docs_under_the_csp(page):
    page.goto("/api/v1/docs")
    page.get_by_text("List Results").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    # The published results, which a new site starts with.
    expect(page.locator(".live-responses-table")).to_contain_text('"count": 141')
