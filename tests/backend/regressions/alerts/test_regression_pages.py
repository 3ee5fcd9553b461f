import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from markdown_it import MarkdownIt

from backend.inventory.models import HardwareModel
from backend.inventory.services.catalogue import merge
from backend.regressions.alerts.announcements import announce
from backend.regressions.detection.pipeline import advance
from backend.regressions.models import Build, Regression, Run
from backend.results.models import Result
from tests.support.pages import MANAGEMENT_ADDRESS
from tests.support.receiver import add_webhook
from tests.support.records import make_device, make_plan, make_testbed, make_user
from tests.support.regressions import MODEL, make_build, make_regression, make_run, make_subscription
from tests.support.stories import make_story

pytestmark = pytest.mark.django_db
MARKUP = "<i>|`*_[x](y)\"'```"


def page_of(client, regression, query=""):
    response = client.get(f"/regressions/{regression.pk}/{query}")
    assert response.status_code == 200
    return response


def listed(client, query=""):
    return [each.regression for each in client.get(f"/regressions/{query}").context["summaries"]]


def cells_of(client, version):
    return {
        (grid.virtual, cell.tunnel): (cell.look["word"], cell.against)
        for grid in client.get(f"/releases/{version}/").context["grids"]
        for _, cells in grid.rows
        for cell in cells
    }


def test_the_page_tells_the_whole_story(client):
    regression = make_story()
    old, new, page = regression.last_before, regression.first_after, page_of(client, regression)
    assert f"WireGuard throughput fell by 45% on Netgear R7800 between {old} and {new}." in page.text
    assert "\N{MINUS SIGN}47.0% to \N{MINUS SIGN}43.0%" in page.text
    assert f"/compare/{old.revision[-10:]}...{new.revision[-10:]}" in page.text

    chart = json.loads(page.context["history"].chart.json)
    assert [round(each["value"]) for each in chart["groups"][0]["points"]] == [200, 200, 110, 110]
    assert chart["marks"] == [{"x": 1.5, "label": "The change"}]
    assert [row[-1] for row in page.context["history"].cells] == ["", "", "The change", ""]

    others = page.context["others"]
    assert others.conditions == [("Packet steering", "on", "off"), ("Router's kernel", "6.6.1", "6.6.2")]
    assert others.packages == [("kmod-6.6", "1", "2")]
    assert (others.same, others.unrecorded) == (["governor"], ["offloads", "flow offloading"])
    assert [each.name for each in others.cpu] == ["Busy", "Busiest core"]
    outcomes = [each.outcome for each in page.context["runs"]]
    assert outcomes == ["200 Mbit/s", "110 Mbit/s", f"the router did not boot {regression.skipped.get()}"]
    assert f"were skipped: {regression.skipped.get()}" in page.text
    assert "throughput_bps" in page_of(client, regression, "?format=csv").text


def test_what_judging_finds_can_be_told(client):
    subscription = make_subscription()
    for version, rate_bps in (("24.10.0", 200e6), ("24.10.1", 100e6)):
        make_run(make_build(subscription, version), {"wireguard": rate_bps, "none": rate_bps * 4})
    advance()
    page = page_of(client, Regression.objects.get())
    assert page.context["summary"].sentence.startswith("Unconfirmed: ")
    assert "fell by 50%" in page.context["summary"].sentence
    assert "only a suspicion" in page.text
    assert "Bug report" not in page.text


@pytest.mark.parametrize(
    ("baseline_after", "words"),
    [(900e6, "did not clearly move"), (500e6, "moved too"), (1800e6, "moved the other way")],
)
def test_it_says_whether_the_baseline_moved(client, baseline_after, words):
    said = page_of(client, make_story(baseline_after=baseline_after)).context["baseline"]
    assert words in said
    assert "was 900 Mbit/s on SNAPSHOT" in said


def test_a_baseline_at_the_links_limit_or_not_measured_proves_nothing(client):
    regression = make_regression()
    Result.objects.filter(tunnel="none").update(bottleneck="link")
    said = page_of(client, regression).context["baseline"]
    assert "bound by the link" in said
    assert "at least 900 Mbit/s" in said

    alone = make_regression(make_subscription(make_plan(tunnels=["wireguard"])))
    assert "was not measured" in page_of(client, alone).context["baseline"]
    rewired = make_regression()
    Run.objects.filter(build=rewired.first_after).update(wiring="another")
    page = page_of(client, rewired)
    assert "was not measured" in page.context["baseline"]
    assert "Testbed changed" in page.text


def test_a_case_that_stopped_working_is_told_as_such(client):
    page = page_of(client, make_regression(after_bps=None))
    assert "WireGuard stopped working on Netgear R7800 between 22.03.5 and 23.05.0." in page.text
    assert [row[1] for row in page.context["history"].cells] == ["200 Mbit/s", "fails"]
    assert "It works, as on 22.03.5." in page.context["report"]


def test_a_virtual_router_is_labelled_kept_apart_and_has_no_commits(client):
    hardware, virtual = make_regression(), make_story(virtual=True)
    page = page_of(client, virtual)
    assert "github.com" not in page.text
    for text in (
        page.context["report"],
        page.context["history"].chart.title,
        page.context["summary"].sentence,
    ):
        assert "virtual router" in text
    assert listed(client) == [hardware, virtual]
    assert "On virtual routers" in client.get("/regressions/").text
    [item] = client.get("/api/v1/regressions?virtual=true").json()["items"]
    assert (item["id"], item["virtual"], item["commit_range"]) == (virtual.pk, True, None)


def test_nothing_of_the_lab_reaches_the_public(client):
    router = make_device(name="attic-router", address=MANAGEMENT_ADDRESS, is_flashable=True)
    owner = make_user(username="night-owl")
    subscription = make_subscription(testbed=make_testbed(name="attic-bed", router=router), owner=owner)
    secret, regression = add_webhook("http://127.0.0.1:9/private-hook"), make_story(subscription=subscription)
    make_regression(subscription)
    announce(regression, "confirmed")
    private = [
        MANAGEMENT_ADDRESS,
        "198.18.2.2",
        "attic",
        "night-owl",
        "private-hook",
        secret,
        "line of the log",
    ]
    for path in (
        *(f"/regressions/{rest}" for rest in ("", f"{regression.pk}/", "feed.atom")),
        *("/releases/", "/releases/23.05.0/", "/api/v1/regressions"),
    ):
        response = client.get(path)
        assert response.status_code == 200
        assert [each for each in [*private, '"/jobs/', "/subscriptions/"] if each in response.text] == []


def test_a_regression_goes_with_its_hidden_results(client):
    regression = make_regression()
    announce(regression, "confirmed")
    Result.objects.filter(tunnel="wireguard").update(visibility="withdrawn")
    assert client.get(f"/regressions/{regression.pk}/").status_code == 404
    assert client.get("/api/v1/regressions").json()["count"] == 0
    assert "<entry>" not in client.get("/regressions/feed.atom").text


def test_markup_stays_text_in_pages_and_the_report(client):
    regression = make_story(text=MARKUP, model=MODEL | {"vendor": "1.", "name": MARKUP})
    Regression.objects.update(message=MARKUP)
    Build.objects.filter(pk=regression.skipped.get().pk).update(revision=f"{MARKUP}\n# Heading")
    make_run(make_build(regression.subscription, "24.10.0"), model=MODEL | {"name": MARKUP})
    for path in ("/regressions/", f"/regressions/{regression.pk}/", "/releases/24.10.0/"):
        text = client.get(path).text
        assert "&lt;i&gt;" in text
        assert "<i>" not in text

    def shape(of):
        tokens = MarkdownIt("commonmark").enable("table").parse(page_of(client, of).context["report"])
        inline = [child for each in tokens for child in each.children or ()]
        return [each.type for each in tokens + inline if each.type != "text"], [
            each.content for each in inline
        ]

    marks, texts = shape(regression)
    assert marks == shape(make_story())[0]
    assert {f"1. {MARKUP}", f"kmod-{MARKUP}"} <= set(texts)


def test_the_report_has_the_fields_of_openwrts_form_and_steps(client):
    regression = make_regression()
    report = page_of(client, regression).context["report"]
    assert f"### OpenWrt version\n\n{regression.first_after.revision} (23.05.0)\n" in report
    assert "### OpenWrt target/subtarget\n\nipq806x/generic\n" in report
    assert "### Image kind\n\nOfficial downloaded image\n" in report
    assert "```yaml\n" in report
    assert "type wireguard" in report
    assert "| 200 Mbit/s | 110 Mbit/s |" in report


def test_the_list_and_the_api_filter(client):
    confirmed, suspected = (
        make_regression(),
        make_regression(state="suspected", versions=("23.05.0", "23.05.1")),
    )
    other = HardwareModel.objects.create(name="Other")
    assert listed(client, "?state=suspected") == [suspected]
    assert listed(client, f"?model={confirmed.model_id}") == [suspected, confirmed]
    assert (
        listed(client, f"?model={other.pk}")
        == listed(client, "?state=odd")
        == listed(client, "?model=%00")
        == []
    )
    assert "Suspected, unconfirmed" in client.get("/regressions/").text
    assert f"/regressions/?model={other.pk}" in client.get(f"/models/{other.pk}/").text

    def ids(query):
        return [each["id"] for each in client.get(f"/api/v1/regressions?{query}").json()["items"]]

    assert ids("state=confirmed") == ids("version=23.05.0") == ids("limit=1&offset=1") == [confirmed.pk]
    assert ids(f"model_id={other.pk}") == ids("is_improvement=true") == []
    for query in ("state=odd", "stat=fixed", "version=%00", f"model_id={2**70}"):
        assert client.get(f"/api/v1/regressions?{query}").status_code == 422
    assert client.get(f"/api/v1/regressions/{2**70}").status_code == 404
    [finding] = client.get(f"/api/v1/regressions/{confirmed.pk}").json()["findings"]
    assert (finding["tunnel"], finding["metric"], finding["after"]) == ("wireguard", "throughput_bps", 110e6)


def test_a_regression_follows_its_model_into_a_merge(client):
    regression, kept = make_regression(), HardwareModel.objects.create(name="Nighthawk")
    merge(regression.model_id, into_pk=kept.pk, by=make_user(is_operator=True))
    assert "on Nighthawk" in page_of(client, regression).text
    assert client.get(f"/regressions/?model={regression.model_id}").url == f"/regressions/?model={kept.pk}"


def test_only_operators_accept_or_measure_again(client):
    regression = make_regression(state="not-reproduced")
    url = f"/regressions/{regression.pk}/"
    client.force_login(make_user())
    assert "For operators" not in client.get(url).text
    assert [client.post(url + each, {"reason": "Mine"}).status_code for each in ("accept/", "retry/")] == [
        403,
        403,
    ]

    client.force_login(make_user(is_operator=True))
    refused = client.post(url + "accept/", {"reason": "Typed in vain"}).text
    assert "Only a suspected or confirmed" in refused
    assert "Typed in vain" in refused
    assert "Suspected, unconfirmed" in client.post(url + "retry/", follow=True).text
    assert "required" in client.post(url + "accept/", {"reason": " "}).context["form"].errors["reason"][0]
    client.post(url + "accept/", {"reason": "The price of a mitigation"})
    client.logout()
    page = page_of(client, regression)
    assert "The price of a mitigation" in page.text
    assert page.context["summary"].sentence.startswith("Unconfirmed: ")
    assert cells_of(client, "23.05.0")[False, "wireguard"][0] == "Accepted, unconfirmed"


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({}, "Slower"),
        ({"after_bps": 300e6}, "Faster"),
        ({"after_bps": None}, "Stopped working"),
        ({"state": "suspected"}, "Being confirmed"),
        ({"state": "not-reproduced"}, "Unchanged"),
    ],
)
def test_a_release_says_what_became_of_each_tunnel(client, fields, word):
    make_regression(**fields)
    expected = {(False, "none"): ("Unchanged", "22.03.5"), (False, "wireguard"): (word, "22.03.5")}
    assert cells_of(client, "23.05.0") == expected
    assert f"| WireGuard | {word} | 22.03.5 |" in client.get("/releases/23.05.0/?format=markdown").text


def test_a_release_keeps_virtual_routers_apart_and_says_what_was_not_run(client):
    make_regression()
    gre = make_subscription(make_plan(tunnels=["gre"]))
    make_run(make_build(gre, "23.05.0"), model={"name": "Small"})
    make_run(make_build(make_subscription(make_plan()), "23.05.0"), virtual=True)
    hardware, virtual = client.get("/releases/23.05.0/").context["grids"]
    assert [[cell.look["word"] for cell in cells] for _, cells in hardware.rows] == [
        ["Unchanged", "Not run", "Slower"],
        ["Not run", "Not compared", "Not run"],
    ]
    assert (virtual.virtual, virtual.tunnels) == (True, ["none"])
    counts = [
        (name, each["hardware"], each["virtual"])
        for name, each in client.get("/releases/").context["releases"]
    ]
    assert counts == [("23.05.0", 2, 1), ("22.03.5", 1, 0)]
    assert [client.get(f"/releases/{each}/").status_code for each in ("9.9.9", "SNAPSHOT", "%00")] == [
        404
    ] * 3


@pytest.mark.slow
def test_pages_take_a_fixed_number_of_queries(client):
    def counts(earlier):
        regression = make_story(earlier=earlier)
        announce(make_regression(), "confirmed")
        found = []
        for path in (
            *(f"/regressions/{rest}" for rest in ("", f"{regression.pk}/", "feed.atom")),
            *("/releases/", "/releases/23.05.0/", "/api/v1/regressions"),
        ):
            with CaptureQueriesContext(connection) as queries:
                client.get(path)
            found.append(len(queries))
        return found

    assert counts(2) == counts(5)
