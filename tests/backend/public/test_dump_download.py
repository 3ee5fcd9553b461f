"""Who gets a turn at the dump. A thread has a connection of its own, as each of the web's threads has."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.db import connection, connections
from django.http import HttpResponse
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from backend.public.data import dump

pytestmark = pytest.mark.django_db(transaction=True)


def ask_for_dump(address):
    return dump(RequestFactory().get(reverse("dump"), REMOTE_ADDR=address))


@contextmanager
def downloading(address):
    with ThreadPoolExecutor(1) as thread:
        response = thread.submit(ask_for_dump, address).result()
        try:
            yield response
        finally:
            thread.submit(response.close).result()
            thread.submit(connections.close_all).result()


def locks_held():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()")
        return cursor.fetchone()[0]


def test_an_address_has_one_download_at_a_time():
    with downloading("192.0.2.1") as first, downloading("192.0.2.1") as second:
        assert (first.status_code, second.status_code, second["Retry-After"]) == (200, 429, "120")


def test_a_third_reader_waits_for_a_place_and_holds_nothing_meanwhile():
    with downloading("192.0.2.1"):
        with downloading("192.0.2.2") as second:
            third = ask_for_dump("192.0.2.3")
            assert (second.status_code, third.status_code, locks_held()) == (200, 503, 0)
        with downloading("192.0.2.3") as again:
            assert again.status_code == 200


@pytest.mark.parametrize("pieces_read", [0, 1])
def test_closing_the_answer_gives_the_place_up(pieces_read, monkeypatch):
    # As on a site, where the connection outlives the request.
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)
    response = ask_for_dump("192.0.2.1")
    for _ in range(pieces_read):
        next(response.streaming_content)
    assert locks_held() == 2
    response.close()
    assert locks_held() == 0


def test_collecting_a_dropped_answer_runs_no_query():
    """The collector may run in the middle of another query, which the second one would never stop waiting for."""
    with closing(connection):
        response = ask_for_dump("192.0.2.1")
        with CaptureQueriesContext(connection) as queries:
            del response
            gc.collect()
        assert list(queries) == []


def test_an_answer_that_is_dropped_unclosed_keeps_no_place_after_its_request(monkeypatch):
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", 600)
    with closing(connection):
        ask_for_dump("192.0.2.1")
        assert locks_held() == 2
        HttpResponse(status=500).close()
        assert locks_held() == 0
