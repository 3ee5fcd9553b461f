import asyncio
import select

from django.db import connection, transaction

from backend.bench.measure.progress import LogEntry
from backend.bench.messages import MAX_CHARACTERS
from backend.inventory.models import Device
from backend.jobs.leases import claim_next
from backend.jobs.services import queue_job
from tests.support.records import make_plan, make_testbed
from tests.support.services import PATIENCE_S
from workers.tasks.attempt import MAX_LINES, UNEXPECTED, LogBuffer
from workers.tasks.dispatch import run_next
from workers.tasks.jobs import JobAttempt


def test_an_unexpected_error_fails_the_job_plainly_and_has_its_devices_cleaned(transactional_db, caplog):
    async def broken():
        raise KeyError("an inner detail")

    job = queue_job(make_testbed(), make_plan(), None)
    attempt = JobAttempt(claim_next())
    attempt.perform = broken
    attempt.run()
    job.refresh_from_db()
    assert (job.state, job.message) == ("failed", UNEXPECTED)
    assert "KeyError: 'an inner detail'" in caplog.text
    assert Device.objects.filter(state="dirty", errands__kind="clean").count() == 3


def test_a_device_retired_while_the_job_waited_is_not_touched(transactional_db):
    job = queue_job(make_testbed(), make_plan(), None)
    Device.objects.filter(pk=job.testbed.router_id).update(state="retired")
    run_next()
    job.refresh_from_db()
    assert job.state == "failed"
    assert "is retired" in job.message


def test_a_log_that_cannot_be_stored_fails_the_job_rather_than_repeat_it(transactional_db):
    job = queue_job(make_testbed(), make_plan(), None)
    attempt = JobAttempt(claim_next())

    async def logs_what_the_database_refuses():
        attempt.log(LogEntry(kind="note", text="").model_copy(update={"text": "\0"}))
        await asyncio.Event().wait()

    attempt.perform = logs_what_the_database_refuses
    attempt.run()
    job.refresh_from_db()
    assert (job.state, job.message) == ("failed", UNEXPECTED)


def test_a_worker_that_froze_inside_a_transaction_connects_anew(transactional_db):
    job = queue_job(make_testbed(), make_plan(), None)
    attempt, tries = JobAttempt(claim_next()), []

    def freezes_once():
        tries.append(1)
        with transaction.atomic(), connection.cursor() as cursor:
            if len(tries) == 1:
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 100")
                select.select([connection.connection], [], [], PATIENCE_S)  # for the server to hang up
            cursor.execute("SELECT 1")

    attempt.perform = lambda: attempt.store(freezes_once)
    attempt.run()
    job.refresh_from_db()
    assert (job.state, len(tries)) == ("finished", 2)


def test_a_full_log_says_so_once_and_takes_no_more():
    log = LogBuffer(lines=MAX_LINES - 1)
    for text in ("last", "dropped", "dropped too"):
        log.add(LogEntry(kind="note", text=text))
    assert [entry.text[:15] for entry in log.take()] == ["last", "The log is full"]


def test_long_output_keeps_both_ends():
    log = LogBuffer()
    log.add(LogEntry(kind="command", text="ip", output="start" + "x" * 10**6 + "end"))
    [entry] = log.take()
    assert entry.output.startswith("start")
    assert entry.output.endswith("end")
    assert len(entry.output) < MAX_CHARACTERS
