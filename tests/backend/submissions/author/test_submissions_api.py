from datetime import timedelta
from io import BytesIO

import pytest
from django.core.cache import cache
from django.test import Client
from django.utils import timezone

from backend.bench.uploads import limits
from backend.config.celery import DELETE_EXPIRED, app
from backend.results.models import Result
from backend.submissions import quotas
from backend.submissions.models import Submission, Usage
from tests.support.submitting import (
    ANSWERS,
    IPERF3,
    client_of,
    contributor,
    draft_of,
    report_upload,
    sent_by,
    token_client,
)

API = "/api/v1/submissions"
JSON = "application/json"
CC0 = {"licence": "CC0-1.0"}


class Unread(BytesIO):
    def read(self, *_):
        raise AssertionError("The body was read")


def upload(client, data=None, url=API, **extra):
    """With the type that a router's wget states."""
    return client.post(url, data or report_upload(), "application/x-www-form-urlencoded", **extra)


def test_from_a_strangers_upload_to_publication_and_back(author):
    stranger, own = Client(enforce_csrf_checks=True), token_client(author)
    created = upload(stranger, IPERF3)
    draft = created.json()
    url = f"{API}/{draft['id']}"
    assert (created.status_code, draft["state"], draft["ready"], draft["results"]) == (
        201,
        "draft",
        False,
        [],
    )
    assert draft["url"].endswith(f"/submissions/{draft['id']}/")
    assert "needs an answer" in own.post(f"{url}/send", CC0, JSON).json()["detail"]

    asked = {question["key"] for question in draft["questions"]}
    answers = {key: text for key, text in ANSWERS.items() if key in asked}
    [result] = stranger.patch(url, {"answers": answers}, JSON).json()["results"]
    assert (result["tunnel"], result["evidence"]) == ("wireguard", "raw-output")
    assert stranger.post(f"{url}/send", CC0, JSON).status_code == 401
    assert own.post(f"{url}/send", {"licence": "MIT"}, JSON).status_code == 422
    assert own.post(f"{url}/send", CC0 | {"preview": draft["preview"]}, JSON).status_code == 422

    assert own.post(f"{url}/send", CC0, JSON).json()["state"] == "published"
    assert stranger.get(f"/api/v1/results/{result['id']}").json()["credit"] == author.username
    assert stranger.get(url).status_code == 404
    assert [each["id"] for each in own.get(API).json()["items"]] == [draft["id"]]

    assert own.post(f"{url}/withdraw").json()["state"] == "withdrawn"
    assert stranger.get("/api/v1/results").json()["count"] == 0


def test_the_same_bytes_are_the_same_submission_only_for_its_author(author):
    data, own = report_upload(), token_client(author)

    answers = [upload(each, data) for each in (own, own, Client(), Client())]

    assert [each.status_code for each in answers] == [201, 200, 201, 201]
    assert len({each.json()["id"] for each in answers}) == 3


@pytest.mark.parametrize("header", ["Bearer wrong", "Bearer", "wrong", "Basic d3Jvbmc="])
def test_a_wrong_token_makes_no_draft(header):
    assert upload(Client(headers={"Authorization": header})).status_code == 401
    assert not Submission.objects.exists()


def test_a_session_needs_its_csrf_token(author):
    client = client_of(author, enforce_csrf_checks=True)
    assert upload(client).status_code == 403

    client.get("/submit/")
    assert upload(client, headers={"X-CSRFToken": client.cookies["csrftoken"].value}).status_code == 201


def test_nobody_else_reaches_a_submission(author):
    url, other = f"{API}/{draft_of(author).pk}", token_client(contributor(is_moderator=True))

    answers = [
        *(other.get(url), other.get(f"{url}/report"), other.delete(url), other.post(f"{url}/withdraw")),
        *(other.patch(url, {"answers": {}}, JSON), other.post(f"{url}/send", CC0, JSON)),
        upload(other, url=f"{API}?corrects={url.split('/')[-1]}"),
    ]

    assert {each.status_code for each in answers} == {404}
    assert other.get(API).json()["count"] == 0


def test_a_correction_is_an_upload_that_names_its_original(author):
    own = token_client(author)
    draft = upload(own, report_upload(throughput_bps=90e6), f"{API}?corrects={sent_by(author).pk}").json()

    own.post(f"{API}/{draft['id']}/send", CC0, JSON)

    assert Result.objects.get().throughput_bps == 90e6


def test_only_a_draft_is_discarded(author):
    own = token_client(author)

    assert [own.delete(f"{API}/{each.pk}").status_code for each in (draft_of(author), sent_by(author))] == [
        204,
        422,
    ]
    assert Submission.objects.get().state == "published"


@pytest.mark.parametrize(
    ("answers", "cause"),
    [({"modle": "x"}, "model"), ({"model": "a\0b"}, "must be text"), ({"model": "x" * 501}, "at most")],
)
def test_an_answer_that_cannot_be_stored_is_refused(client, answers, cause):
    response = client.patch(f"{API}/{draft_of(None).pk}", {"answers": answers}, JSON)

    assert response.status_code == 422
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("url", [API, "/submit/"])
@pytest.mark.parametrize("has_session", [False, True])
def test_too_large_an_upload_is_refused_unread(author, url, has_session):
    client = client_of(author, enforce_csrf_checks=True) if has_session else Client(enforce_csrf_checks=True)
    client.get("/submit/")

    response = upload(
        client, url=url, **{"CONTENT_LENGTH": str(2 * limits.UPLOAD_BYTES), "wsgi.input": Unread()}
    )

    assert response.status_code == 413


def test_uploads_are_limited_by_address_and_by_account(author, client, monkeypatch):
    monkeypatch.setattr(quotas, "UPLOADS_AN_HOUR", 2)
    own = token_client(author)
    assert [upload(client, b"unreadable").status_code for _ in range(2)] == [422, 422]
    cache.clear()

    refusal = upload(client, headers={"X-Forwarded-For": "127.0.0.9"})
    assert refusal.status_code == 429
    assert 3500 < int(refusal["Retry-After"]) <= 3600
    assert [upload(own, REMOTE_ADDR=f"127.0.1.{n}").status_code for n in (1, 2, 3)] == [201, 201, 429]

    Usage.objects.update(resets_at=timezone.now())
    assert upload(client).status_code == 201


def test_answers_are_limited(client, monkeypatch):
    monkeypatch.setattr(quotas, "ANSWERS_AN_HOUR", 1)
    url = f"{API}/{draft_of(None).pk}"

    assert [client.patch(url, {"answers": {}}, JSON).status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize(
    "addresses",
    [["192.0.2.1"] * 5, [f"2001:db8:1:{each}::1" for each in range(5)]],
    ids=["IPv4", "one IPv6 site"],
)
def test_one_address_cannot_use_up_the_strangers_room(author, client, monkeypatch, addresses):
    def send(address, size=0):
        return upload(client, IPERF3 + " " * size, REMOTE_ADDR=address)

    early = send("198.51.100.1").json()["id"]
    monkeypatch.setattr(quotas, "DRAFT_BYTES", 5 * Submission.objects.get().stored_bytes + 400_100)
    flood = [send(each, 100_000) for each in addresses]
    assert [each.status_code for each in flood] == [201] * 4 + [429]
    assert "Retry-After" in flood[-1]

    newcomers = [send("203.0.113.1", 100_000), send("2001:db8:2::1", 100_000), send(addresses[0])]

    assert [each.status_code for each in (*newcomers, upload(token_client(author)))] == [201] * 4
    kept = [early, *(each.json()["id"] for each in newcomers)]
    assert [client.get(f"{API}/{each}").status_code for each in kept] == [200] * 4
    assert sum(each.stored_bytes for each in Submission.objects.unclaimed()) <= quotas.DRAFT_BYTES
    assert addresses[0] not in str(list(Submission.objects.values("sender")))


def test_a_newcomer_gets_room_however_many_addresses_filled_it(client, monkeypatch):
    monkeypatch.setattr(quotas, "DRAFT_BYTES", 3 * draft_of(None).stored_bytes + 100)

    assert {upload(client, REMOTE_ADDR=f"192.0.2.{each}").status_code for each in range(6)} == {201}
    assert Submission.objects.count() == 3


def test_an_account_is_refused_at_its_own_limit_and_loses_nothing(author, monkeypatch):
    monkeypatch.setattr(quotas, "DRAFT_BYTES", draft_of(author).stored_bytes + 100)

    assert (upload(token_client(author)).status_code, Submission.objects.count()) == (429, 1)


def test_an_unclaimed_draft_is_gone_when_due_and_then_deleted(author, client):
    import workers.tasks.worker  # noqa: F401 (registers the tasks)

    due, fresh, own = draft_of(None), draft_of(None), draft_of(author)
    Submission.objects.filter(pk=due.pk).update(expires_at=timezone.now() - timedelta(seconds=1))
    assert {client.get(url).status_code for url in (f"{API}/{due.pk}", due.get_absolute_url())} == {404}

    app.tasks[DELETE_EXPIRED]()

    assert set(Submission.objects.all()) == {fresh, own}
    assert DELETE_EXPIRED in {entry["task"] for entry in app.conf.beat_schedule.values()} & set(app.tasks)


def test_openwrts_wget_gets_a_status_that_it_accepts():
    assert upload(Client(headers={"User-Agent": "uclient-fetch"})).status_code == 200
