import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SUBMIT_TWICE = """button => {
    const sent = [];
    window.addEventListener("submit", (event) => sent.push(!event.defaultPrevented));
    button.click();
    button.click();
    return sent;
}"""


def test_a_double_click_sends_a_form_once(site, page):
    page.goto("/accounts/login/")
    page.get_by_label("User name").fill("operator")
    page.get_by_label("Password").fill(site.password)

    assert page.get_by_role("button", name="Log in").evaluate(SUBMIT_TWICE) == [True, False]
    expect(page.get_by_role("link", name="Devices")).to_be_visible()
