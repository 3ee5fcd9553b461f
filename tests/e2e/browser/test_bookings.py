"""A booking from the calendar to its expiry, through the real site, workers and SSH hosts."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.bookings import in_hours
from tests.support.hosts import running_hosts

pytestmark = pytest.mark.slow

PASSWORD = "a long password for tests"
MEMBERS = f"""
from backend.accounts.models import User
from backend.inventory.services.keys import lab_public_key
from backend.jobs.plans.services import save_plan
for name in ("ada", "ben"):
    user = User.objects.create_user(name, password={PASSWORD!r}, is_lab_member=True)
save_plan("{{name: ping, tunnels: [none], traffic: [ping], repeats: 1, duration_s: 1, warmup_s: 0}}", user)
print(lab_public_key())
"""
TESTBED = """
from types import SimpleNamespace
from backend.bench.devices.testbeds import Testbed
from tests.support.celery import register
register(SimpleNamespace(testbed=Testbed.model_validate_json({!r})))
"""
RUN_OUT = """
from django.db.models.functions import Now
from backend.bookings.models import Booking
Booking.objects.update(ends_at=Now())
"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def log_in(page, name):
    page.goto("/accounts/login/")
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Log in")
    page.get_by_role("link", name="Bookings", exact=True).click()


def test_a_booking_keeps_a_job_and_another_member_off_until_it_expires(site, page, browser, tmp_path):
    def shell(code):
        return site.manage("shell", "--no-imports", "--command", code)

    with running_hosts(tmp_path, shell(MEMBERS).strip()) as hosts:
        shell(TESTBED.format(hosts.testbed.model_dump_json()))
        router = hosts.testbed.router
        log_in(page, "ada")
        page.get_by_role("row").filter(has_text=router.name).locator(".free").first.click()
        page.get_by_label("From (UTC)").clear()
        page.get_by_label("Until (UTC)").fill(f"{in_hours(2):%FT%R}")
        page.get_by_label("Purpose").fill("Try a new driver")
        press(page, "Book")
        expect(page.locator("#standing")).to_contain_text("The devices are free for you")
        expect(page.locator("#access")).to_contain_text(f"{router.user}@{router.address}")

        other = browser.new_page(
            base_url=site.url, java_script_enabled=False, viewport={"width": 375, "height": 800}
        )
        log_in(other, "ben")
        expect(other.locator("a.taken").first).to_contain_text("ada")
        other.get_by_role("link", name="Book devices").click()
        other.get_by_label("A whole testbed").select_option(index=1)
        other.get_by_label("Purpose").fill("Capture some packets")
        press(other, "Book")
        expect(other.get_by_role("alert")).to_contain_text(f"{router.name}: already booked by ada")

        other.goto("/jobs/add/")
        other.get_by_label("Plan", exact=True).select_option(label="ping")
        press(other, "Queue job")
        job = browser.new_page(storage_state=other.context.storage_state())
        job.goto(other.url)
        expect(job.locator("main")).to_contain_text(re.compile(rf"{router.name}.* booked"))
        expect(job.locator("#job-state")).to_have_text("Queued")

        shell(RUN_OUT)
        expect(page.locator("#standing")).to_contain_text("It has ended")
        assert router.address not in page.locator("main").inner_text()
        expect(job.locator("#job-state")).to_have_text("Finished")
    page.reload()
    expect(page.get_by_role("listitem").first).to_contain_text("expired")
