import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_new_site_draws_a_study_and_predicts_a_size(page):
    page.goto("/studies/")
    page.get_by_role("link", name="Performance of tunneling methods").click()
    expect(page.locator("#results")).to_contain_text("27.2 Mbit/s")
    expect(page.locator(".chart-legend")).to_contain_text("PPTP")
    datasets = page.locator("#chart-1").evaluate(
        "canvas => canvas.chart.data.datasets.map(each => [each.label, each.data.map(point => point.value)])"
    )
    assert dict(datasets)["PPTP"] == [4.6, 13.9, 22.4, 30.1, 37, 43.7, 50.4]
    page.get_by_label("Payload of each packet").fill("1000")
    page.keyboard.press("Enter")
    expect(page.locator("#predictions tr", has_text="OpenVPN")).to_contain_text("20.4 Mbit/s")
