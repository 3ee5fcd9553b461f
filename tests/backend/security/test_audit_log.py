import pytest
from django.contrib import admin
from django.test import Client

from backend.accounts import audit
from backend.accounts.models import AuditEntry, User
from backend.inventory.models import Resource
from tests.support.records import NOON, make_device
from tests.support.routes import whole_site
from tests.support.walking import by_session, by_token, user_in

MARKUP = '<img src=x onerror="x()">'


@pytest.fixture
def operator():
    return user_in("superuser")


def listed(user, **filters):
    return by_token(user).get("/api/v1/audit", filters).json()["items"]


def test_logins_and_tokens_are_recorded_without_their_secrets(operator):
    ada, browser = User.objects.create_user("ada", password="the right one"), Client()
    browser.post("/accounts/login/", {"login": "ada", "password": "the right one"})
    page = browser.post("/accounts/tokens/", {"name": "mine", "lifetime_days": 7, "scopes": "submit"})
    browser.post(f"/accounts/tokens/{ada.tokens.get().pk}/revoke/")
    entries = listed(operator)
    assert [(each["actor"], each["action"]) for each in entries] == [
        ("ada", action) for action in ("token revoked", "token made", "logged in")
    ]
    assert page.context["secret"] not in str(entries)


def test_the_admins_changes_are_recorded_without_their_values(operator):
    browser, folder = by_session(operator), "/admin/inventory/resource/"
    for name in ("switch", "host"):
        browser.post(f"{folder}add/", {"name": name})
    ids = list(Resource.objects.order_by("pk").values_list("pk", flat=True))
    browser.post(f"{folder}{ids[0]}/change/", {"name": "other"})
    browser.post(folder, {"action": "delete_selected", "_selected_action": ids, "post": "yes"})
    assert [(each["action"].removesuffix(" in the admin"), each["detail"]) for each in listed(operator)] == [
        *[("deleted", "")] * 2,
        ("changed", "Changed Name."),
        *[("added", "")] * 2,
    ]


def test_nothing_on_the_site_edits_or_deletes_an_entry(operator):
    member = user_in("member")
    audit.record(member, "did", member)
    browser = by_session(operator)
    assert not admin.site.is_registered(AuditEntry)
    for url in ("/audit/", "/api/v1/audit"):
        assert {browser.generic(each, url).status_code for each in ("POST", "PUT", "PATCH", "DELETE")} == {
            405
        }
    browser.post(f"/admin/accounts/user/{member.pk}/delete/", {"post": "yes"})
    [entry] = listed(operator, action="did")
    assert (entry["actor"], entry["by_system"], entry["subject_name"]) == (None, False, None)
    assert member.username not in browser.get("/audit/", follow=True).text.split("<h1>")[1]


@pytest.mark.slow
def test_every_kind_of_subject_is_named_and_its_link_opens(operator):
    lab = whole_site(MARKUP)
    rows = [row for row in vars(lab).values() if hasattr(row, "_meta") and row != lab.draft]
    AuditEntry.objects.all().delete()
    for row in rows:
        audit.record(lab.member, MARKUP, row, MARKUP)
    browser, entries = by_session(operator), listed(operator)
    assert all(each["subject_name"] for each in entries)
    links = {
        each["subject"].partition(":")[0]: each["subject_url"] for each in entries if each["subject_url"]
    }
    assert links.keys() >= {"user", "device", "testbed", "job", "plan", "submission", "regression", "webhook"}
    assert [kind for kind, url in links.items() if browser.get(url).status_code != 200] == []
    page = browser.get("/audit/").text
    assert "<img src=x" not in page
    assert "router &lt;img src=x" in page


@pytest.mark.parametrize(
    ("filters", "actions"),
    [
        ({}, "cba"),
        ({"actor": "ADA"}, "ba"),
        ({"action": "b"}, "b"),
        ({"subject": "device"}, "ba"),
        ({"subject": "device:1"}, "a"),
        ({"q": "100%"}, "b"),
        ({"since": "2026-01-01", "until": "2026-01-01"}, "a"),
        ({"since": "2026-01-02"}, "cb"),
    ],
)
def test_the_page_and_the_api_filter_alike(operator, filters, actions):
    ada = User.objects.create(username="ada")
    audit.record(ada, "a", make_device(pk=1), "1000")
    AuditEntry.objects.update(at=NOON)
    audit.record(ada, "b", make_device(pk=10), "100%")
    audit.record(None, "c", None)
    lines = by_session(operator).get("/audit/", filters).context["lines"]
    assert (
        [each.action for each in lines]
        == [each["action"] for each in listed(operator, **filters)]
        == [*actions]
    )


@pytest.mark.parametrize("filters", [{"since": "0"}, {"until": "soon"}, {"q": "\0"}, {"who": "ada"}])
def test_a_bad_filter_is_refused(operator, filters):
    assert by_token(operator).get("/api/v1/audit", filters).status_code == 422


def test_the_log_is_paged(operator):
    for number in range(51):
        audit.record(None, "did", None, str(number))
    assert [each.detail for each in by_session(operator).get("/audit/?page=2").context["lines"]] == ["0"]
    assert [each["detail"] for each in listed(operator, limit=1, offset=1)] == ["49"]
