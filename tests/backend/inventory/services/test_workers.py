from datetime import timedelta

import pytest
from allauth.account.models import EmailAddress
from django.db.models.functions import Now
from redis import Redis

from backend.common.broker import CANARY_LIFE_S, nudge_worker, send_canary
from backend.config import celery
from backend.inventory.models import Pulse, SiteOutage, Worker
from backend.inventory.services import workers
from tests.support.records import make_device, make_user

pytestmark = pytest.mark.django_db
LONG_AGO = Now() - timedelta(minutes=11)


def make_worker(name="one", **fields):
    defaults = {"site": "north", "slots": 4, "started_at": LONG_AGO, "seen_at": Now(), "heard_at": Now()}
    return Worker.objects.create(name=name, **defaults | fields)


@pytest.fixture
def broker(redis_url):
    with Redis.from_url(redis_url.replace("redis+socket", "unix")) as client:
        yield client
        client.flushall()


@pytest.mark.parametrize(
    ("fields", "condition", "problem"),
    [
        ({}, "listening", ""),
        ({"heard_at": None, "started_at": Now()}, "listening", ""),
        ({"heard_at": None}, "deaf", "gets no messages"),
        ({"heard_at": LONG_AGO}, "deaf", "gets no messages"),
        ({"heard_at": LONG_AGO, "is_stopping": True}, "stopping", "is stopping"),
        ({"seen_at": LONG_AGO, "is_stopping": True}, "missing", "has crashed"),
        ({"seen_at": LONG_AGO, "stopped_at": LONG_AGO}, "stopped", "has been stopped"),
    ],
)
def test_conditions_are_told_apart(fields, condition, problem):
    make_worker(**fields)
    [site] = workers.sites()
    assert (site.workers[0].condition, site.is_served) == (condition, not problem)
    assert problem in site.problem if problem else site.problem == ""


def test_sites_are_those_with_a_device_or_a_worker(django_assert_num_queries):
    make_device(), make_device(site="east"), make_device(site="closed", state="retired")
    make_worker("one"), make_worker("two"), make_worker("three", heard_at=LONG_AGO)
    with django_assert_num_queries(2):
        found = [(site.name, site.slots, site.problem) for site in workers.sites()]
    assert found == [("main", 0, "It has no worker."), ("east", 0, "It has no worker."), ("north", 8, "")]


def test_a_heartbeat_is_no_proof_of_hearing():
    make_worker(seen_at=LONG_AGO, heard_at=LONG_AGO)
    for has_heard, condition in ((False, "deaf"), (True, "listening")):
        workers.note_alive("one", "north", 4, has_heard=has_heard, is_stopping=False)
        assert Worker.objects.with_condition().get().condition == condition


def test_a_sweep_that_has_stopped_shows():
    assert workers.upkeep().problem
    workers.note_sweep()
    assert not workers.upkeep().problem
    Pulse.objects.update(at=LONG_AGO)
    assert "not running" in workers.upkeep().problem


def test_operators_are_told_once_of_each_long_outage(mailoutbox, django_capture_on_commit_callbacks):
    operator = make_user(is_operator=True)
    EmailAddress.objects.create(user=operator, email="operator@example.org", verified=True, primary=True)
    make_device(site="north")
    make_worker("unused", site="empty", seen_at=LONG_AGO)

    def mails():
        with django_capture_on_commit_callbacks(execute=True):
            workers.tell_of_outages()
        return len(mailoutbox)

    for outage in (1, 2):
        assert mails() == outage - 1
        SiteOutage.objects.update(since=LONG_AGO)
        assert mails() == mails() == outage
        worker = make_worker()
        assert mails() == outage
        worker.delete()
    assert "The site north has no worker" in mailoutbox[0].subject


def test_a_worker_is_forgotten_when_it_is_replaced_or_long_gone():
    make_worker("crashed", host="a", seen_at=LONG_AGO)
    make_worker("stopped", host="a", seen_at=LONG_AGO, stopped_at=LONG_AGO)
    make_worker("successor", host="a", started_at=Now())
    make_worker("long-gone", host="b", seen_at=Now() - timedelta(days=2))
    make_worker("unreplaced", host="c", seen_at=LONG_AGO)
    make_worker("its-sibling", host="c", started_at=Now() - timedelta(days=3))
    workers.forget_old_workers()
    assert [each.name for each in Worker.objects.all()] == ["its-sibling", "successor", "unreplaced"]


def test_messages_do_not_pile_up_where_nobody_listens(
    broker, monkeypatch, django_capture_on_commit_callbacks
):
    monkeypatch.setattr("backend.common.broker.LONGEST_QUEUE", 3)
    with django_capture_on_commit_callbacks(execute=True):
        for _ in range(5):
            nudge_worker("north")
            celery.app.send_task(celery.SWEEP)
            assert send_canary("canary.gone")
    assert [broker.llen(queue) for queue in ("jobs.north", "upkeep", "canary.gone")] == [3, 3, 1]
    assert 0 < broker.ttl("canary.gone") <= CANARY_LIFE_S
