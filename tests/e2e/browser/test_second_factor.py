import pytest
from playwright.sync_api import expect

from tests.support.second_factor import app_code

pytestmark = pytest.mark.slow
PASSWORD = "a long phrase"
PREPARE = f"""
from backend.accounts.models import User
from backend.inventory.services.devices import quarantine
from tests.support.records import make_device
user = User.objects.get(); user.set_password({PASSWORD!r}); user.save()
quarantine(make_device(name="attic", address="127.0.0.1", port=1), "It does not answer.")
"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page):
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Confirm")


def give_password(page):
    page.context.clear_cookies()
    page.goto("/lab/")
    page.get_by_label("User name").fill("operator")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Log in")


def test_the_first_operator_heeds_the_lab_page_and_adds_a_second_factor(site, page):
    site.manage("shell", "-v0", "-c", PREPARE)
    give_password(page)
    expect(page.get_by_text("No operator has a verified mail address")).to_be_visible()
    press(page, "Acknowledge attic is quarantined")
    expect(page.locator("#alerts")).to_have_count(0)

    page.get_by_role("link", name="Add a second factor").click()
    page.get_by_role("link", name="Set it up").click()
    confirm(page)
    expect(page.get_by_alt_text("The key as a QR code")).not_to_have_js_property("naturalWidth", 0)
    secret = page.locator("#secret").inner_text()
    page.get_by_label("Authenticator code").fill("12345")
    press(page, "Turn on")
    expect(page.get_by_text("Incorrect code.")).to_be_visible()
    page.get_by_label("Authenticator code").fill(app_code(secret))
    press(page, "Turn on")
    codes = page.locator("#codes").inner_text().split()

    for code in (lambda: app_code(secret), codes.pop):
        give_password(page)
        page.get_by_label("Code").fill(code())
        press(page, "Log in")
        expect(page.get_by_role("heading", name="The lab")).to_be_visible()
    expect(page.get_by_role("link", name="Add a second factor")).to_have_count(0)

    page.goto("/accounts/second-factor/")
    page.get_by_role("link", name="Turn off").click()
    confirm(page)
    press(page, "Turn off")
    give_password(page)
    expect(page.get_by_role("heading", name="The lab")).to_be_visible()
