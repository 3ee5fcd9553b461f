"""A router dies twice, on the real site. Its `reboot` and its plug are stand-ins."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.test_accessibility import AXE, problems_on
from tests.e2e.browser.test_first_job import log_in, press
from tests.support.hosts import running_hosts
from tests.support.mail import mail_to
from tests.support.power import PoweredRouter, running_plug
from tests.support.services import quick_site, wait_for

pytestmark = pytest.mark.slow

SETTINGS = {"RECOVERY_WAIT_S": 0, "POWER_OFF_S": 0, "REBOOT_TIMEOUT_S": 2, "BASELINE_INTERVAL_S": 0}
SET_UP = """
from allauth.account.models import EmailAddress
from backend.accounts.models import User
from backend.inventory.services.keys import lab_public_key
from backend.jobs.plans.services import save_plan
from tests.support.records import make_device, make_testbed

EmailAddress.objects.create(user=User.objects.get(), email="operator@example.org", verified=True, primary=True)
router, server = (make_device(**login, port=22) for login in {logins})
make_testbed(router=router, server=server, client=None)
PLAN = "name: after\\ntopology: endpoint\\ntunnels: [none]\\ntraffic: [ping]\\nrepeats: 1\\nduration_s: 1"
save_plan(PLAN, User.objects.get())
print(lab_public_key())
"""


@pytest.fixture
def site(tmp_path):
    env = {f"TUNNELBENCH_{name}": str(value) for name, value in SETTINGS.items()}
    with quick_site(tmp_path / "home", env=env) as running:
        yield running


def await_rest(page):
    """A page that follows an errand reloads itself at its end, which would cut off the test's next step."""
    expect(page.locator('body:has(footer):not(:has([hx-get*="/errands/"]))')).to_have_count(1)


def await_state(page, state):
    wait_for(lambda: page.request.get("/api/v1/devices/1").json()["status"] == state, f"it to be {state}")
    await_rest(page)
    page.goto("/devices/1/")
    await_rest(page)
    expect(page.get_by_role("heading", level=1)).to_contain_text(state.capitalize())


def post(page, path, body=None):
    token = next(each["value"] for each in page.context.cookies() if each["name"].endswith("csrftoken"))
    response = page.request.post(f"/api/v1/{path}", data=body or {}, headers={"X-CSRFToken": token})
    assert response.ok, response.text()
    return response.json()


def steps(page):
    found = page.request.get("/api/v1/devices/1/recovery-steps").json()["items"]
    return [f"{each['action']} {each['outcome']}" for each in reversed(found)]


def test_a_router_is_brought_back_by_its_plug_and_later_quarantined_and_released(site, page, tmp_path):
    with running_hosts(tmp_path, "# no key yet") as hosts:
        router = PoweredRouter(hosts)
        logins = [hosts.router.login(), hosts.server.login("bench")]
        key = site.manage("shell", "--no-imports", "-c", SET_UP.format(logins=logins))
        for host in hosts.all:
            host.authorise(key)
        log_in(page, site)
        post(page, "devices/1/probe")
        wait_for(lambda: page.request.get("/api/v1/devices/1").json()["probed_at"], "the probe")
        await_state(page, "ready")

        with running_plug(router.set_power, password="hunter2") as plug:
            page.get_by_role("link", name="Add a plug").click()
            page.get_by_label("Kind").select_option(label="Shelly, second generation or later")
            page.get_by_label("URL", exact=True).fill(plug.url)
            page.get_by_label("Password").fill("hunter2")
            press(page, "Save plug")
            expect(page.get_by_text("Saved the plug")).to_be_visible()

            router.die()
            press(page, "Check now")
            wait_for(lambda: "clean done" in steps(page), "the recovery")
            assert steps(page) == ["clean failed", "reboot failed", "power-cycle done", "clean done"]
            await_state(page, "ready")

            router.is_broken = True
            router.die()
            press(page, "Check now")
            await_state(page, "quarantined")
            assert (plug.cuts, plug.is_on, router.host.reboots) == (2, True, 0)

        notice = mail_to(site, "operator@example.org", "router is quarantined").body
        for shown in (notice, page.locator("#state").inner_text()):
            assert all(f"{rung}: failed" in shown for rung in ("Reboot over SSH", "Power cycle"))
        if AXE.exists():
            assert problems_on(page, "/devices/1/plug/") + problems_on(page, "/devices/1/") == []

        router.reboot()
        press(page, "Probe")
        await_rest(page)
        press(page, "Release")
        expect(page.locator("#state")).to_have_count(0)
        await_rest(page)
        job = post(page, "jobs", {"testbed": 1, "plan": "after"})
        page.goto(f"/jobs/{job['id']}/")
        expect(page.locator("#job-state")).to_have_text("Finished")
    assert not [path for path in (site.home / "logs").glob("*.log") if "hunter2" in path.read_text()]


AT_WORK = """
from datetime import timedelta
from django.utils import timezone
from backend.inventory.models import Errand
from tests.support.records import make_device

device = make_device(state="maintenance", state_reason="Soldering", site="north")
errand = Errand.objects.create(kind="inspect", device=device, state="running")
errand.leases.create(device=device, expires_at=timezone.now() + timedelta(hours=1))
"""
LET_GO = "from backend.jobs.models import Lease; Lease.objects.all().delete()"


def test_a_devices_page_stops_warning_once_the_lab_has_let_go_of_it(page, site):
    site.manage("shell", "-c", AT_WORK)
    log_in(page, site)
    page.goto("/devices/1/")
    expect(page.get_by_text("The lab is still at work on it")).to_be_visible()
    site.manage("shell", "-c", LET_GO)
    expect(page.get_by_text("The lab is still at work on it")).to_have_count(0)
    expect(page.get_by_text("Soldering")).to_be_visible()
