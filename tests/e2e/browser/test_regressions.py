"""The pages of regressions and releases, in Chromium."""

import pytest
from playwright.sync_api import expect

from backend.regressions.alerts.announcements import announce
from tests.e2e.browser.test_accessibility import AXE, problems_on
from tests.support.receiver import running_receiver
from tests.support.records import make_plan, make_user
from tests.support.regressions import make_build, make_regression, make_run, make_subscription
from tests.support.stories import make_story

pytestmark = pytest.mark.slow


@pytest.fixture
def story(live_server, client):
    for fields in ({}, {"after_bps": None}, {"state": "suspected"}, {"after_bps": 300e6}):
        make_regression(**fields)
    wide = make_subscription(make_plan(tunnels=["none", "gre", "vxlan", "ipsec", "openvpn"]))
    for about in ({"model": {"name": "<b>Small</b>"}}, {"virtual": True}):
        make_run(make_build(wide, "23.05.0"), **about)
        wide = make_subscription()
    regression = make_story(earlier=8)
    announce(regression, "confirmed")
    client.force_login(make_user(is_operator=True))
    return live_server.url, regression.pk, client.cookies["sessionid"].value


def test_an_operator_reads_a_regression_and_adds_a_webhook(story, browser):
    if not AXE.exists():
        pytest.skip("axe-core comes with `npm ci` in frontend/, which the whole test run does")
    url, pk, session = story
    context = browser.new_context(base_url=url, permissions=["clipboard-read", "clipboard-write"])
    context.add_cookies([{"name": "sessionid", "value": session, "url": url}])
    page, problems = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))

    page.goto("/regressions/webhooks/")
    with running_receiver() as receiver:
        page.get_by_label("Name").fill("Chat")
        page.get_by_label("Address").fill(receiver.url)
        page.get_by_role("button", name="Add webhook").click()
        expect(page.locator("#secret")).to_contain_text("whsec_")
        page.get_by_role("button", name="Send a test").click()
        expect(page.get_by_text("Chat accepted the test.")).to_be_visible()
    for path in (
        "/regressions/webhooks/",
        "/regressions/",
        "/releases/",
        "/releases/23.05.0/",
        f"/regressions/{pk}/",
    ):
        problems += problems_on(page, path)

    drawn = page.evaluate("document.getElementById('history-chart').chart.data.datasets[0].data")
    assert [round(each["value"]) for each in drawn] == [200] * 8 + [110] * 2
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()").startswith("### Describe the bug\n\nWireGuard")
    assert problems == []
