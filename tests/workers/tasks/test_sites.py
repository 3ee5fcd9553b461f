"""Real workers of more than one site, started as an operator starts them."""

import signal
import socket
import subprocess
from contextlib import ExitStack
from datetime import timedelta

import pytest
import redis
from cryptography.fernet import Fernet
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from backend.common.broker import nudge_worker
from backend.inventory.models import Device, ImageTransfer, LabKey, Worker
from backend.inventory.services import images, workers
from backend.inventory.services.keys import lab_public_key
from backend.inventory.services.workers import sites, upkeep
from backend.jobs.analysis.export import job_report
from backend.jobs.services import queue_job
from tests.support.celery import Celery, register
from tests.support.engine import short_plan
from tests.support.flashing import FlashableRouter
from tests.support.images import keep_image
from tests.support.services import PATIENCE_S, wait_for
from tests.support.sites import (
    SERVE_JOBS,
    Pair,
    SiteWorker,
    light_host,
    redis_link,
    remote_home,
    with_pool,
    worker_environment,
)
from tests.support.trials import HeldTrial
from workers.ops.launcher.processes import find_running
from workers.ops.launcher.roles import MOST_PROCESSES

pytestmark = pytest.mark.slow
RATE_BPS = 5_000_000
LEASE_S = 6


@pytest.fixture
def cleanup(transactional_db):
    lab_public_key()
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def north(tmp_path, settings):
    settings.LEASE_S = LEASE_S
    return {"lab_site": "north", "home": remote_home(tmp_path / "north"), "lease_s": LEASE_S}


@pytest.fixture
def pair(cleanup, tmp_path):
    return Pair("far", tmp_path, cleanup, RATE_BPS)


@pytest.fixture
def newer_database(transactional_db):
    recorder = MigrationRecorder(connection)
    yield lambda: recorder.record_applied("jobs", "9999_later")
    recorder.record_unapplied("jobs", "9999_later")


def finished(job):
    wait_for(lambda: job.refresh_from_db() or not job.is_open, f"{job} to end")
    assert job.state == "finished", job.message
    [result] = job_report(job).results
    return result


def workers_of(job):
    return list(dict.fromkeys(job.leases.order_by("pk").values_list("worker", flat=True)))


def refusal(**variables):
    done = subprocess.run(
        SERVE_JOBS, env=worker_environment(**variables), capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert not Worker.objects.exists()
    return done.stderr


@pytest.mark.parametrize("slots", [1, pytest.param(MOST_PROCESSES + 1, id="threads")])
def test_a_job_behind_a_jump_host_stays_at_its_site_and_passes_from_worker_to_worker(
    cleanup, pair, north, tmp_path, slots, redis_url
):
    jump = light_host("jump", tmp_path, cleanup)
    pair.hide_behind(jump)
    with pytest.raises(OSError, match="unreachable"):
        socket.create_connection((pair.router.address, 22), timeout=1)
    testbed = pair.register(site="north", jump_address=jump.address, jump_host_key=jump.host_key)

    cleanup.enter_context(SiteWorker(lease_s=LEASE_S, worker_slots=1))
    first, second = (cleanup.enter_context(SiteWorker(**north, worker_slots=slots)) for _ in range(2))
    plan = short_plan(topology="endpoint", repeats=2, duration_s=2)
    second_trial = HeldTrial(pair.router, number=2)
    with redis.from_url(redis_url.replace("redis+socket", "unix")) as broker, transaction.atomic():
        nudge_worker("main")
        transaction.on_commit(lambda: wait_for(lambda: not broker.llen("jobs.main"), "main to look first"))
        job = queue_job(testbed, plan, None)
    wait_for(second_trial.is_under_way, "the second trial")
    # No sweep runs here, so only the hand-back itself can move the job.
    holder, other = (first, second) if workers_of(job) == [first.name] else (second, first)
    assert holder.stop() == 0

    result = finished(job)
    assert [trial.status for trial in result.trials] == ["ok", "ok"]
    assert result.throughput_bps == pytest.approx(RATE_BPS, rel=0.2)
    assert (workers_of(job), job.lost_attempts) == ([holder.name, other.name], 0)
    assert [
        (site.name, [each.condition for each in site.workers].count("listening")) for site in sites()
    ] == [
        ("main", 1),
        ("north", 1),
    ]
    assert holder.row.condition == "stopped"


def test_a_deaf_worker_shows_beside_a_sound_one_and_heals_without_losing_its_job(cleanup, pair, north, capfd):
    link = cleanup.enter_context(redis_link())
    deaf = cleanup.enter_context(SiteWorker(**north, redis_url=link.url))
    job = queue_job(pair.register(site="north"), short_plan(topology="endpoint", duration_s=40), None)
    wait_for(lambda: workers_of(job), "the job to start")
    sound = cleanup.enter_context(SiteWorker(**north))

    link.is_refusing = True
    link.forget_connections()
    wait_for(lambda: deaf.row.condition == "deaf", "it to show as deaf")
    assert sound.row.condition == "listening"
    link.is_refusing = False
    wait_for(lambda: deaf.row.condition == "listening", "it to heal")
    assert "The canary did not arrive" in capfd.readouterr().err

    assert finished(job).status == "ok"
    assert (workers_of(job), job.attempt) == ([deaf.name], 1)
    sound.stop()
    assert finished(queue_job(job.testbed, short_plan(topology="endpoint"), None)).status == "ok"


def test_a_full_worker_listens_and_a_killed_one_goes_missing_with_its_pool(cleanup, pair, north):
    worker = cleanup.enter_context(SiteWorker(**north, worker_slots=1))
    job = queue_job(pair.register(site="north"), short_plan(topology="endpoint", duration_s=600), None)
    wait_for(lambda: workers_of(job), "the job to start")
    # Without a word from its canary, it would be deaf after one lease.
    later = timezone.now() + timedelta(seconds=2 * LEASE_S)
    wait_for(lambda: worker.row.heard_at > later, "it to go on listening")
    assert (worker.row.condition, job.leases.filter(released_at=None).exists()) == ("listening", True)

    pids = with_pool(worker.process)
    assert len(pids) == 2
    worker.stop(signal.SIGKILL)
    wait_for(lambda: not any(map(find_running, pids)), "the pool to end")
    wait_for(lambda: worker.row.condition == "missing", "it to show as missing")


def test_a_worker_on_another_machine_flashes_a_kept_image(hosts, north):
    router, testbed = FlashableRouter(hosts), register(hosts)
    Device.objects.update(site="north", is_flashable=True)
    testbed.refresh_from_db()
    image, lost = keep_image("r2-bbbb"), keep_image("r3-cccc")
    images.path_of(lost).unlink()
    with Celery() as celery, SiteWorker(**north | {"lease_s": 30}):
        assert upkeep().problem
        celery.start("upkeep", "beat")
        result = finished(queue_job(testbed, short_plan(traffic="ping"), None, image=image))
        assert (result.firmware.revision, result.firmware.image_sha256) == ("r2-bbbb", image.sha256)

        job = queue_job(testbed, short_plan(traffic="ping"), None, image=lost)
        wait_for(lambda: job.refresh_from_db() or not job.is_open, "the job to fail")
        assert "Nothing was flashed" in job.message
        assert not upkeep().problem
    image.refresh_from_db(), lost.refresh_from_db()
    assert (router.flashes, image.is_kept, lost.is_kept) == (1, True, False)
    assert not ImageTransfer.objects.exists()
    assert [each.name for each in north["home"].iterdir()] == ["secrets"]


def test_a_worker_without_the_keys_makes_none_and_one_with_others_refuses_too(cleanup, north, tmp_path):
    assert "encryption keys are missing" in refusal(**north | {"home": tmp_path / "empty"})
    assert not (tmp_path / "empty").exists()
    (north["home"] / "secrets/encryption-keys").write_bytes(Fernet.generate_key())
    assert "do not decrypt the lab's SSH key" in refusal(**north)


@pytest.mark.parametrize(
    ("variable", "value"), [("lab_site", "North Lab"), ("worker_slots", "0"), ("worker_slots", "many")]
)
def test_a_bad_setting_is_named(cleanup, north, variable, value):
    assert f"TUNNELBENCH_{variable.upper()} must be" in refusal(**north | {variable: value})


def test_code_and_database_must_have_the_same_migrations(db):
    assert "no SSH key yet" in workers.installation_problem()
    assert not LabKey.objects.exists()
    lab_public_key()
    assert workers.installation_problem() is None
    recorder = MigrationRecorder(connection)
    recorder.record_unapplied("jobs", "0001_initial")
    assert "older than this code: it lacks the migration jobs.0001_initial" in workers.installation_problem()
    recorder.record_applied("jobs", "9999_later")
    assert "newer than this code: it has the migration jobs.9999_later" in workers.installation_problem()


def test_a_worker_stops_when_the_database_is_upgraded_under_it(cleanup, north, newer_database):
    worker = cleanup.enter_context(SiteWorker(**north))
    newer_database()
    assert worker.process.wait(PATIENCE_S) == 0
    assert worker.row.condition == "stopped"
    Worker.objects.all().delete()
    assert "Upgrade tunnelbench on this machine" in refusal(**north)
