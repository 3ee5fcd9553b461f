"""An operator installs the lab's key with a password, through the real site and worker."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.test_first_job import log_in, press
from tests.support.boxed import PASSWORD, unbox
from tests.support.hosts import running_hosts

pytestmark = pytest.mark.slow


def test_a_boxed_router_becomes_ready_and_its_password_is_in_no_file(site, page, tmp_path):
    log_in(page, site)
    with running_hosts(tmp_path, "# no key yet") as hosts:
        unbox(hosts.router)
        page.goto("/devices/add/")
        page.get_by_label("Name", exact=True).fill("boxed")
        page.get_by_label("Address", exact=True).fill(hosts.router.address)
        press(page, "Add device")
        press(page, "Confirm and continue")
        page.get_by_label("Password of root").fill(PASSWORD)
        press(page, "Install the key")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Ready")

    expect(page.get_by_text("learned from the device")).to_have_count(1)
    assert "s3cret" not in site.output
    assert site.stop() == 0
    # PostgreSQL's own files and its write-ahead log are among them.
    assert [each for each in site.home.rglob("*") if each.is_file() and b"s3cret" in each.read_bytes()] == []
