"""Whatever a member, a moderator or an operator changes is in the audit log."""

from copy import copy

import pytest
from django import forms
from django.contrib.messages import get_messages

from backend.accounts.models import AuditEntry
from backend.bench.errors import UserError
from tests.support.changes import CHANGES, CHANGES_NOTHING, UNRECORDED
from tests.support.routes import whole_site
from tests.support.walking import all_routes, by_session, undone, user_in


def filled_in(response):
    """The page's form, as a browser would send it untouched."""
    form = response.context and response.context.get("form")
    if not isinstance(form, forms.BaseForm):
        return {}
    return {field.html_name: field.value() for field in form if field.value() not in (None, False)}


def takes_post(client, url):
    with undone():
        return "POST" in client.options(url).get("Allow", "POST")


def send(client, route, url, data):
    if route.method:
        return getattr(client, route.method.lower())(url, data, "application/json")
    return client.post(url, filled_in(client.get(url)) | data)


@pytest.mark.slow
def test_each_change_writes_an_entry_with_its_author(monkeypatch, tmp_path):
    monkeypatch.setenv("TUNNELBENCH_HOME", str(tmp_path))  # for the images' files
    user = user_in("operator")
    lab, client, faults = whole_site(author=user), by_session(user), []
    routes = [each for each in all_routes() if each.audience in ("members", "moderators", "operators")]
    assert {*CHANGES, *CHANGES_NOTHING, *UNRECORDED} <= {each.name for each in routes}
    for route in routes:
        if route.method == "GET" or route.name in UNRECORDED:
            continue
        if not (route.method or takes_post(client, route.url(lab))):
            continue
        with undone() as writes:
            rows = copy(lab)  # an entry may put another row in the address
            try:
                data = CHANGES.get(route.name, lambda lab: {})(rows) or {}
            except UserError as error:
                faults.append(f"{route.name} could not be readied: {error}")
                continue
            AuditEntry.objects.all().delete()
            writes.clear()
            response = send(client, route, route.url(rows), data)
            if route.name in CHANGES_NOTHING:
                faults += [f"{route.name} wrote {sql[:60]}" for sql in writes]
            elif not AuditEntry.objects.filter(actor=user).exists():
                said = [str(each) for each in get_messages(response.wsgi_request)][-1:]
                form = response.context and response.context.get("form")
                why = (
                    response.text[:200]
                    if route.method
                    else getattr(form, "errors", None) and form.errors.as_text()
                )
                faults.append(f"{route.name}: {response.status_code}, {len(writes)} writes, {why or said}")
    if faults:
        advice = "Record these, or give them input in tests/support/changes.py, or list them there as exempt:"
        pytest.fail("\n".join([advice, *faults]), pytrace=False)
