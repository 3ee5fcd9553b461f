"""The real web server, with its limits turned down."""

import json
from contextlib import suppress

import pytest
from django.db import connection, transaction

from backend.submissions.models import Submission, Usage
from tests.support.services import wait_for
from tests.support.submitting import report_upload
from tests.support.web import STALLS, Visitors, answer_on, head, web_server


@pytest.fixture(scope="module")
def server(django_db_setup):
    with web_server(
        worker={"HEADERS_S": 2, "UNREAD_ANSWER_S": 1},
        gateway={"BODY_PAUSE_S": 2, "LINGER_S": 0},
        upload_reader={"LONGEST_WAIT_S": 0.1},
    ) as server:
        yield server


def is_closed(client):
    with suppress(ConnectionError):
        return client.recv(1) == b""
    return True


def test_stalled_requests_are_ended(visitors):
    clients = {kind: visitors.send(STALLS[kind]) for kind in ("silence", "headers", "body", "chunks", "form")}
    for kind in ("body", "chunks", "form"):
        refusal = answer_on(clients[kind])
        assert (refusal.status, b"came too slowly" in refusal.content) == (408, True)
    assert all(map(is_closed, clients.values()))
    assert not Submission.objects.exists()


def test_a_trickle_does_not_keep_a_body_alive(visitors, server):
    client = visitors.send(head("POST", "/trickle", {"Content-Length": 100_000}))

    def is_refused():
        with suppress(ConnectionError):
            client.send(b"x")
        return '"path": "/trickle", "status": 408' in server.log.read_text()

    wait_for(is_refused, "the refusal")


def test_an_answer_that_nobody_reads_is_dropped(visitors, server):
    client = visitors.send(STALLS["answer"])
    wait_for(lambda: "swagger-ui-bundle" in server.log.read_text(), "the request to end")
    with pytest.raises(Exception, match=r"IncompleteRead|reset"):
        answer_on(client)


def test_an_upload_that_waits_too_long_is_told_when_to_come_back(visitors):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"LOCK TABLE {Usage._meta.db_table}")
        first = visitors.upload(report_upload())
        waiting = "SELECT FROM pg_locks WHERE NOT granted"
        wait_for(lambda: cursor.execute(waiting).rowcount, "the first upload")
        refusal = answer_on(visitors.upload(report_upload()))
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "30")
    assert "has changed nothing" in json.loads(refusal.content)["detail"]
    assert (answer_on(first).status, Submission.objects.count(), Usage.objects.get().count) == (201, 1, 1)


def test_a_flood_of_connections_pushes_out_its_own(transactional_db):
    with (
        web_server(worker={"MOST_CONNECTIONS": 10, "HEADERS_S": 600}) as server,
        Visitors(server.port) as visitors,
    ):
        flood = [visitors.send(b"") for _ in range(30)]
        assert visitors.ask("/healthz").status == 200
        assert all(map(is_closed, flood[:20]))
