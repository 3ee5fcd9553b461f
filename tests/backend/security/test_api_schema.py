"""schemathesis, with all of its default checks, against the schema that the site serves."""

import re

import pytest
import schemathesis
from schemathesis.engine import events, from_schema

from backend.accounts.tokens import issue_token
from tests.support.routes import url_of, whole_site
from tests.support.walking import RULES, user_in

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]
# Each operation is tried by the lowest role that may call it. test_access.py shows that the rest are refused.
AUDIENCES = {
    "stranger": ["anyone", "uploaders"],
    "member": ["contributors", "members"],
    "operator": ["operators"],
}
# The phase starts over after each new failure, and this check takes each refusal by a rule for one.
STATEFUL = {"checks": {"positive_data_acceptance": {"enabled": False}}, "max-steps": 6}
PYDANTICS_WORDS = re.compile(r"\w+: (Field required|Extra inputs|(Input|String|List|Value) should)")


def served_schema(client, lab):
    """With the ids of real rows as examples, or nearly every answer would be a 404."""
    schema = client.get("/api/v1/openapi.json").json()
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            name = f"api:{operation['operationId']}"
            real = dict(zip(path.split("/"), url_of(name, lab).split("/"), strict=True))
            for each in operation["parameters"]:
                if value := real.get(f"{{{each['name']}}}"):
                    each["example"] = int(value) if value.isdecimal() else value
    return schema


def is_refused_by_a_rule(check, response):
    """No schema can say that a job has ended or a plan is unknown. But types and bounds must be in it."""
    if (check.name, response.status_code) != ("positive_data_acceptance", 422):
        return False
    return not all(map(PYDANTICS_WORDS.match, response.json()["detail"].splitlines()))


def faults_in(recorder):
    for case_id, checks in recorder.checks.items():
        response, operation = recorder.interactions[case_id].response, recorder.cases[case_id].value.operation
        if response and response.status_code == 414:  # the web server's answer, before the API is asked
            continue
        for check in checks:
            if (info := check.failure_info) and not is_refused_by_a_rule(check, response):
                story = f"{info.code_sample[:400]}\n{info.failure.message[:300]}\n{response.content[:200]}"
                yield f"{operation.label}: {check.name} {response.status_code}", story


@pytest.mark.parametrize("role", AUDIENCES)
@pytest.mark.parametrize("deep", [False, pytest.param(True, marks=pytest.mark.long)], ids=["quick", "deep"])
def test_the_api_keeps_to_its_schema(role, deep, client, live_server, monkeypatch, tmp_path):
    user = user_in(role)
    document = served_schema(client, whole_site(author=user))
    # The limits have their own tests, and here they would hide the routes behind them.
    monkeypatch.setattr("backend.accounts.api.MOST_UNKNOWN_TOKENS", 10**6)
    monkeypatch.setattr("backend.submissions.quotas.UPLOADS_AN_HOUR", 10**6)
    monkeypatch.chdir(tmp_path)
    options = {
        "base-url": live_server.url,
        "headers": {"Authorization": f"Bearer {issue_token(user, 'test')[1]}"} if user else {},
        "seed": 7,
        "continue-on-failure": True,
        "suppress-health-check": ["all"],
        "generation": {"max-examples": 25 if deep else 2, "database": "none", "no-shrink": True},
        "phases": {"coverage": {"enabled": deep}, "stateful": {"enabled": deep} | STATEFUL},
    }
    schema = schemathesis.openapi.from_dict(document, config=schemathesis.Config.from_dict(options))
    own = [
        name.removeprefix("api:")
        for name in RULES
        if name.startswith("api:") and RULES[name] in AUDIENCES[role]
    ]
    faults, statuses = {}, []
    for event in from_schema(schema.include(operation_id=own)).execute():
        if isinstance(event, events.NonFatalError):
            faults[event.label] = repr(event.value)[:500]
        if isinstance(event, events.ScenarioFinished):
            faults.update(faults_in(event.recorder))
            answers = (each.response for each in event.recorder.interactions.values())
            statuses += [each.status_code for each in answers if each]
    print(f"{len(statuses)} requests, {sum(each < 300 for each in statuses)} of them accepted")
    if faults:
        pytest.fail("\n\n".join(f"{key}\n{story}" for key, story in faults.items()), pytrace=False)
    assert 200 in statuses
