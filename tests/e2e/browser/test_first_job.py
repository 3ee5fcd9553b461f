"""From an empty installation to a chart, through the real site, workers and SSH hosts."""

import pytest
from playwright.sync_api import expect

from backend.bench.devices.testbeds import fingerprint
from tests.support.hosts import running_hosts

pytestmark = pytest.mark.slow

PLAN = """\
name: short
tunnels: [none, openvpn]
traffic: [tcp, ping, {kind: udp, direction: upload, rate_bps: 5000000, payload_bytes: [200, 600, 1000]}]
repeats: 2
duration_s: 1
warmup_s: 0
"""
BARS = """canvas => canvas.chart.data.datasets.flatMap((dataset, index) => dataset.data.map((point, row) => {
    const { x, y, base } = canvas.chart.getDatasetMeta(index).data[row];
    const area = [(base + x) / 2 - 3, y - 5, 6, 3].map((each) => each * canvas.chart.currentDevicePixelRatio);
    const pixels = canvas.getContext("2d").getImageData(...area).data;
    const painted = pixels.some((value, at) => at % 4 === 3 && value > 0);
    return { painted, ...point };
}))"""
POINTS = (
    "canvas => canvas.chart.data.datasets.flatMap(line => line.data.map(({ x, y }) => [line.label, x, y]))"
)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def log_in(page, site):
    page.goto("/")
    page.get_by_role("link", name="Log in").click()
    page.get_by_label("User name").fill("operator")
    page.get_by_label("Password").fill(site.password)
    press(page, "Log in")
    expect(page.get_by_role("link", name="Devices")).to_be_visible()


def add_device(page, host, access):
    page.goto("/devices/add/")
    for label, value in (("Name", access.name), ("Address", access.address), ("User", access.user)):
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Add device")
    expect(page.locator("#offered-fingerprint")).to_have_text(fingerprint(access.host_key))
    host.authorise(page.locator("#lab-key").text_content())
    press(page, "Confirm and continue")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Ready")


def add_testbed(page, testbed):
    page.goto("/testbeds/add/")
    page.get_by_label("Name", exact=True).fill(testbed.name)
    for place, access in testbed.places.items():
        page.get_by_label(place.capitalize(), exact=True).select_option(label=access.name)
    for label, address in (
        ("Client's address", testbed.client.test_address),
        ("LAN address, towards the client", testbed.router.lan_address),
        ("WAN address", testbed.router.wan_address),
        ("Server's address", testbed.server.test_address),
    ):
        page.get_by_label(label).select_option(str(address))
    press(page, "Add testbed")


def queue_job(page):
    page.goto("/plans/add/")
    page.get_by_label("Plan, in YAML").fill(PLAN)
    press(page, "Save plan")
    expect(page.get_by_role("heading", name="Cases")).to_be_visible()
    page.goto("/jobs/add/")
    page.get_by_label("Plan").select_option(label="short")
    expect(page.locator("#estimate")).to_contain_text("2 × 1 s")  # noqa: RUF001
    press(page, "Queue job")


def test_an_operator_goes_from_nothing_to_a_chart_of_the_stored_figures(site, page, tmp_path):
    log_in(page, site)
    # The hosts learn the lab's key from the page, as a real one would.
    with running_hosts(tmp_path, "# no key yet", link_speed_bps=50_000_000) as hosts:
        for place, access in hosts.testbed.places.items():
            add_device(page, getattr(hosts, place), access)
        add_testbed(page, hosts.testbed)
        press(page, "Check testbed")
        expect(page.locator("#findings .badge.ok").first).to_be_visible()
        assert page.locator("#findings .badge.failed").count() == 0

        queue_job(page)
        canvas = page.locator("#chart").element_handle()
        expect(page.get_by_role("button", name="Run again")).to_be_visible()

    assert page.locator("#job-state").inner_text() == "Finished"
    expect(page.locator("#poller")).to_have_count(0)
    assert canvas.evaluate("canvas => canvas.isConnected"), "polling must not replace the chart"
    results = page.request.get("/api/v1/results?origin=lab&traffic=tcp").json()["items"]
    titles = {"none": "No tunnel", "openvpn": "OpenVPN"}
    stored = {(titles[each["tunnel"]], each["direction"]): each for each in results}
    page.get_by_label("Chart (").select_option(label="Throughput: TCP")
    bars = canvas.evaluate(BARS)
    assert len(bars) == len(stored) == 4
    for bar in bars:
        result = stored[bar["label"], bar["direction"]]
        expected = [result[f"throughput{part}_bps"] / 1e6 for part in ("_low", "", "_high")]
        assert [bar["xMin"], bar["x"], bar["xMax"]] == pytest.approx(expected)
        assert bar["painted"]

    page.get_by_label("Chart (").select_option(label="Jitter against payload: UDP upload at 5.00 Mbit/s")
    sweep = page.request.get("/api/v1/results?origin=lab&traffic=udp").json()["items"]
    assert len(sweep) == 6
    assert sorted(canvas.evaluate(POINTS)) == sorted(
        [titles[each["tunnel"]], each["payload_bytes"], each["jitter_ms"]] for each in sweep
    )

    appended = page.locator("#log li").all_text_contents()
    assert any("iperf3" in line for line in appended)
    page.reload()
    assert page.locator("#log li").all_text_contents() == appended
