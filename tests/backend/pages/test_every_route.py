"""What must hold for all pages. A new route fails here until it is given an audience."""

import re

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from backend.accounts import urls as accounts
from backend.accounts.tokens import issue_token
from backend.inventory import urls as inventory
from backend.inventory.models import VirtualLabStatus
from backend.jobs import urls as jobs
from backend.jobs.plans import save_plan
from backend.public import data as open_data
from backend.public.comparing import urls as comparing
from backend.public.ranking import urls as ranking
from backend.public.studies import urls as studies
from backend.results import urls as results
from tests.support.pages import FEED, MANAGEMENT_ADDRESS, make_job, make_lab, probed_device, public_key
from tests.support.records import make_testbed, make_user

PUBLIC = "home activity results result models model firmware_list firmware".split()  # noqa: SIM905
MEMBERS = """tokens token_revoke devices device testbeds testbed jobs job_add job_estimate job job_live
    job_cancel job_again job_report job_log plans plan_add plan_reference plan plan_copy plan_edit
    plan_delete plan_build plan_rebuild plan_preview""".split()  # noqa: SIM905
OPERATORS = """members member_edit member_password model_edit device_add device_edit device_confirm
    device_probe device_rescan device_clean device_install device_retire device_bring_back device_delete
    testbed_add testbed_edit testbed_check testbed_delete errand_progress errand_retry""".split()  # noqa: SIM905
PUBLIC += ["compare", "tunnels", "tunnel"]
MEMBERS += ["compare_jobs"]
PUBLIC += ["studies", "study"]
PUBLIC += ["leaderboard", "finder", "choose_model", "badge", "data", "dump"]
EVERY = PUBLIC + MEMBERS + OPERATORS
ROUTES = {
    each.name: each
    for app in (accounts, inventory, results, jobs, ranking, comparing, studies, open_data)
    for each in app.urlpatterns
}
MARKUP = '<img src=x onerror="x()">'
NONSENSE = ["", "-1", "9" * 30, "9" * 5000, "\0", "nan", "1e999", "²", MARKUP]


def url_of(name, lab):
    if name == "study":
        return reverse(name, args=["wr841n-v9-tunnels"])
    if name == "tunnel":
        return reverse(name, args=["none"])
    if name not in ROUTES or not ROUTES[name].pattern.converters:
        return reverse(name)
    rows = vars(lab) | {"device": lab.router, "model": lab.router.model, "firmware": lab.router.firmware}
    rows["badge"] = lab.router.model
    return reverse(name, args=[rows[name.split("_")[0]].pk])


def open_route(client, url, data=None):
    response = client.get(url, data)
    return client.post(url, data) if response.status_code == 405 else response


def pages_seen_by(client, lab):
    responses = {name: client.get(url_of(name, lab)) for name in EVERY}
    return {
        name: response.text
        for name, response in responses.items()
        if response.status_code == 200 and response["Content-Type"].startswith("text/html")
    }


def test_every_route_has_an_audience():
    assert {name for name in ROUTES if not name.startswith("account_")} | {"home", "activity"} == set(EVERY)


@pytest.mark.parametrize(
    ("role", "allowed"),
    [("stranger", PUBLIC), ("outsider", PUBLIC), ("member", PUBLIC + MEMBERS), ("operator", EVERY)],
)
def test_each_role_reaches_its_routes_and_no_others(role, allowed, lab, logged_in):
    users = {"outsider": make_user(is_lab_member=False), "member": lab.member, "operator": lab.operator}
    client = logged_in(users[role]) if role in users else Client()
    if role == "operator":
        lab.token = issue_token(lab.operator, "own")[0]
    for name in EVERY:
        with transaction.atomic():
            url = url_of(name, lab)
            if name in allowed:
                response = open_route(client, url)
                assert response.status_code in (200, 302), name
                assert "login" not in response.get("Location", ""), name
            elif role == "stranger":
                assert client.get(url).url.startswith(reverse("account_login")), name
                assert client.post(url).url.startswith(reverse("account_login")), name
            else:
                assert (client.get(url).status_code, client.post(url).status_code) == (403, 403), name
            transaction.set_rollback(True)


def test_opening_an_address_changes_nothing(lab, operator):
    with CaptureQueriesContext(connection) as queries:
        pages_seen_by(operator, lab)
    assert [each["sql"] for each in queries if re.match("INSERT|UPDATE|DELETE", each["sql"])] == []


def test_markup_from_users_and_devices_stays_text(logged_in):
    lab = make_lab(MARKUP)
    VirtualLabStatus.objects.create(state="building", message=MARKUP)
    pages = pages_seen_by(logged_in(lab.operator), lab) | {
        "own": logged_in(lab.member).get("/accounts/tokens/").text
    }
    assert [name for name, html in pages.items() if "<img src=x" in html] == []
    for name in (
        "home",
        "result",
        "model",
        "firmware",
        "device",
        "testbed",
        "testbed_edit",
        "job",
        "plan",
        "own",
    ):
        assert "&lt;img src=x" in pages[name], name


def test_no_page_needs_what_the_content_security_policy_forbids(lab, operator):
    assert "default-src 'self'" in operator.get("/")["Content-Security-Policy"]
    forbidden = re.compile(r'<style| style=|<script(?![^>]* src=)| on\w+=|(src|href)="(https?:)?//')
    assert [name for name, html in pages_seen_by(operator, lab).items() if forbidden.search(html)] == []


def test_only_pages_with_charts_load_the_chart_code(lab, operator):
    for name, html in pages_seen_by(operator, lab).items():
        assert ("charts.js" in html) == ('data-chart="' in html or name == "job"), name


@pytest.mark.slow
def test_addresses_and_keys_are_for_operators(lab, member, operator):
    secrets = [MANAGEMENT_ADDRESS, "198.18.2.1", FEED, public_key(9), "SHA256:"]
    for_members = "".join(pages_seen_by(member, lab).values())
    for_operators = "".join(pages_seen_by(operator, lab).values())
    assert [each for each in secrets if each in for_members] == []
    assert [each for each in secrets if each in for_operators] == secrets


def test_virtual_is_labelled_everywhere(logged_in):
    lab = make_lab(virtual=True)
    pages = pages_seen_by(logged_in(lab.member), lab)
    names = [
        "home",
        "results",
        "result",
        "models",
        "model",
        "firmware",
        "devices",
        "device",
        "testbeds",
        "testbed",
        "jobs",
        "job",
    ]
    assert [name for name in names if 'class="badge virtual"' not in pages[name]] == []


@pytest.mark.slow
@pytest.mark.parametrize("value", NONSENSE, ids=range(len(NONSENSE)))
def test_nonsense_in_a_query_or_a_form_is_no_server_error(value, lab, operator):
    fields = {"page", "after", "seen", "figures", "actions", "next", "fingerprint", "action"}
    for html in pages_seen_by(operator, lab).values():
        fields.update(re.findall(r'<(?:input|select|textarea)[^>]* name="([\w.-]+)"', html))
    assert {"address", "link_speed_bps", "tunnel", "source"} <= fields
    data = dict.fromkeys(fields | {"login", "password"}, value)
    for name in [*EVERY, "account_login"]:
        client = Client() if name == "account_login" else operator
        with transaction.atomic():
            assert client.get(url_of(name, lab), data).status_code < 500, name
            assert client.post(url_of(name, lab), data).status_code < 500, name
            transaction.set_rollback(True)


@pytest.mark.slow
def test_lists_take_a_fixed_number_of_queries(lab, operator):
    def query_counts():
        counts = {}
        for name in EVERY:
            with CaptureQueriesContext(connection) as queries:
                operator.get(url_of(name, lab))
            counts[name] = len(queries)
        return counts

    before = query_counts()
    for number in range(4):
        owner, router = make_user(), probed_device(text=f"other {number}")
        save_plan(f"name: other {number}\ntunnels: none", owner)
        issue_token(lab.operator, f"other {number}")
        on_own_model = {"model": lab.router.probed.model, "firmware": router.probed.firmware}
        on_own_firmware = {"model": router.probed.model, "firmware": lab.router.probed.firmware}
        make_job(make_testbed(router=router), results=[on_own_model, on_own_firmware], owner=owner)
        make_job(lab.testbed, owner=owner, state="finished")
    assert query_counts() == before


def test_an_empty_site_has_no_broken_page(logged_in):
    operator = logged_in(make_user(is_operator=True))
    for name in EVERY:
        if name not in ROUTES or not ROUTES[name].pattern.converters:
            assert open_route(operator, reverse(name)).status_code == 200, name
    assert "Add a device" in operator.get("/").text


def test_error_pages_are_styled(lab, member, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("a secret")

    monkeypatch.setattr("backend.config.views._activity", fail)
    member.raise_request_exception = False
    responses = [member.get("/members/"), member.get("/devices/999999/"), member.get("/")]
    responses.append(Client(enforce_csrf_checks=True).post("/accounts/login/"))
    assert [each.status_code for each in responses] == [403, 404, 500, 403]
    assert all("site.css" in each.text and "a secret" not in each.text for each in responses)


def test_a_poll_after_logging_out_reloads_the_page(lab, client):
    assert client.get(url_of("job_live", lab), headers={"HX-Request": "true"})["HX-Refresh"] == "true"
