"""The walk: every route, as each role and as a stranger, by session and by token."""

from http.cookies import SimpleCookie

import pytest
from django.urls import reverse

from backend.accounts.tokens import issue_token
from backend.results.aggregates.refresh import refresh_all
from tests.support.routes import ROLES, whole_site
from tests.support.walking import METHODS, RULES, all_routes, by_session, by_token, undone, user_in

pytestmark = pytest.mark.slow
SCOPES = {"uploaders": "submit", "contributors": "submit", "members": "lab", "operators": "lab"}
# A token's first use in a minute is noted, and allauth keeps a form's state in the session.
BOOKKEEPING = ('UPDATE "accounts_apitoken" SET "last_used_at"', '"django_session"')


@pytest.fixture(autouse=True)
def _with_github(settings):
    settings.GITHUB_LOGIN = True
    settings.SOCIALACCOUNT_PROVIDERS = {"github": {"APPS": [{"client_id": "id", "secret": "secret"}]}}


def site_of(user):
    lab = whole_site(author=user)
    if user:
        lab.job.owner = lab.plan.author = user
        lab.job.save()
        lab.plan.save()
        lab.token = issue_token(user, "own")[0]
    refresh_all()  # or the first page to read a derived table would write it
    return lab


def call(client, method, url):
    cookies = SimpleCookie(client.cookies)
    with undone() as writes:
        response = client.generic(method, url, "{}" if url.startswith("/api/") else "")
    client.cookies = cookies  # in case the route logs out
    return response, [sql[:60] for sql in writes if not any(each in sql for each in BOOKKEEPING)]


def outcome(response):
    # The admin's logout leads there by way of its first page.
    if response.get("Location", "").startswith((reverse("account_login"), "/admin/")):
        return "log in"
    return {401: "log in", 403: "refused"}.get(response.status_code, "let in")


def expected(route, role, scope):
    if scope and route.name == "metrics":
        return "refused"  # it has a scope of its own
    if scope and not route.method:
        role = "stranger"  # only the API knows tokens
    if route.audience == "anyone" or (route.audience, role) == ("uploaders", "stranger"):
        return "let in"
    if role == "stranger":
        return "log in"
    if route.audience == "staff":
        return "refused" if route.name == "admin:login" else "log in"
    has_role = route.audience in [*ROLES[role], "uploaders"]
    return "let in" if has_role and scope in (None, SCOPES.get(route.audience)) else "refused"


def faults_on(route, url, client, wanted):
    methods = METHODS
    if route.method:
        methods = [route.method]
    elif wanted == "let in":
        methods = ["GET", "POST"]
    for method in methods:
        response, writes = call(client, method, url)
        said = f"{method} {route.name} ({response.status_code})"
        if route.name not in LEAD_TO_LOGIN and outcome(response) != wanted:
            yield f"{said}: {outcome(response)}, and the rule says {wanted}"
        if writes and (wanted != "let in" or method == "GET"):
            yield f"{said} wrote {writes}"
        if wanted == "let in" and response.status_code != 405:
            is_known = response.status_code != 404 or route.name in FIND_NOTHING
            if response.status_code >= 500 or not is_known:
                yield f"{said} did not work"
            return


# Without the mail, the password or the visit to GitHub that comes before them.
LEAD_TO_LOGIN = {"socialaccount_signup", "github_callback", "mfa_authenticate"}
# The callers have no second factor.
FIND_NOTHING = {
    "api:api-root",
    "mfa_deactivate_totp",
    "mfa_view_recovery_codes",
    "mfa_download_recovery_codes",
}


def test_every_route_has_a_rule_and_every_rule_a_route():
    routes = all_routes()
    assert [each.name for each in routes if not each.audience] == []
    assert RULES.keys() - {each.name for each in routes} == set()


@pytest.mark.parametrize("role", ROLES)
def test_each_caller_reaches_what_the_rules_say_and_nothing_else(role):
    user = user_in(role)
    lab, faults = site_of(user), []
    clients = {None: by_session(user)} | {scope: by_token(user, scope) for scope in ("submit", "lab") if user}
    for route in filter(lambda each: each.audience, all_routes()):
        url = route.url(lab)
        for scope, client in clients.items():
            wanted = expected(route, role, scope)
            faults += [f"{scope or 'session'}: {each}" for each in faults_on(route, url, client, wanted)]
    assert faults == []


def test_the_api_answers_no_method_that_it_does_not_declare():
    user = user_in("operator")
    lab, client, by_pattern = site_of(user), by_token(user), {}
    for route in all_routes():
        if route.method:
            by_pattern.setdefault(route.pattern, []).append(route)
    for routes in by_pattern.values():
        for method in set(METHODS) - {each.method for each in routes}:
            assert client.generic(method, routes[0].url(lab)).status_code == 405, (method, routes[0].name)


@pytest.mark.parametrize("role", ["stranger", "superuser"])
def test_no_route_takes_a_change_without_the_csrf_token(role):
    user = user_in(role)
    lab, client, unguarded = site_of(user), by_session(user, enforce_csrf_checks=True), set()
    for route in all_routes():
        if route.method != "GET":
            response, _ = call(client, route.method or "POST", route.url(lab))
            is_stopped = response.status_code == 403 and ("CSRF" in response.text or not route.method)
            if not (is_stopped or outcome(response) == "log in"):
                unguarded.add(route.name)
    # A stranger has no session that a forged request could use.
    for_scripts = {name for name, audience in RULES.items() if audience == "uploaders"} | {"submit"}
    assert unguarded <= (set() if user else for_scripts)


def test_a_token_needs_no_csrf_token():
    script = by_token(user_in("member"), enforce_csrf_checks=True)
    assert (
        script.post("/api/v1/plans", {"source": "name: a\ntunnels: gre"}, "application/json").status_code
        == 201
    )


def test_another_origin_is_refused_even_with_the_csrf_token():
    client = by_session(user_in("member"), enforce_csrf_checks=True)
    client.get("/accounts/tokens/")
    token, body = client.cookies["csrftoken"].value, {"source": "name: mine\ntunnels: gre"}
    statuses = [
        client.post(
            "/api/v1/plans", body, "application/json", headers={"X-CSRFToken": token, "Origin": origin}
        ).status_code
        for origin in ("http://elsewhere.invalid", "http://testserver")
    ]
    assert statuses == [403, 201]
