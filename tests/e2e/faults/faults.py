"""The faults. Each is a generator that yields while it waits, so that several can be under way in one thread.

It yields a description at the moment when it hits, and ends once whatever it broke has been started again.
"""

import signal
import time
import uuid
from functools import partial

from django.conf import settings
from django.db import connection
from django.db.models.functions import Now

from backend.common.broker import LOOK_FOR_WORK
from backend.common.installation.variables import jobs_queue
from backend.config import celery
from backend.jobs.models import Lease
from tests.e2e.faults.lab import JOBS_WORKERS, LEASE_S, TRIAL_S, live_leases, logins, running
from tests.support.services import wait_for
from workers.ops.launcher import redis_server


def until(condition):
    while not (value := condition()):
        yield
    return value


def pause(seconds):
    end = time.monotonic() + seconds
    yield from until(lambda: time.monotonic() >= end)


def kill_worker(lab, chance):
    worker, _ = yield from _busy_worker(lab, chance)
    yield from _kill_and_restart(lab, worker, chance)


def kill_pool_process(lab, chance):
    worker, in_hand = yield from _busy_worker(lab, chance)
    process = chance.choice(sorted(in_hand, key=lambda each: each.pid))
    process.send(signal.SIGKILL)
    yield f"process {process.pid} of {worker}, with the leases {in_hand[process]}"


def kill_upkeep(lab, chance):
    yield from until(lambda: len(lab.family("upkeep")) > 1 and lab.has_a_running_job())
    yield from _kill_and_restart(lab, "upkeep", chance)


def freeze_worker(lab, chance):
    moment = chance.choice(["expired", "swept", "in the next job's hands"])
    worker, _ = yield from _busy_worker(lab, chance)
    frozen = lab.family(worker)
    for process in frozen:
        process.send(signal.SIGSTOP)
    try:
        # Looked at again, since a job may have ended or begun just before.
        held = [number for numbers in lab.jobs_in_hand(worker).values() for number in numbers]
        if leases := Lease.objects.filter(pk__in=held):
            lab.broken_leases.update(held)
            yield f"{worker}, until the leases {held} are {moment}"
            yield from pause(LEASE_S)
            yield from until(lambda: lab.is_database_up and _has_come(moment, leases))
    finally:
        for process in frozen:
            process.send(signal.SIGCONT)


def wipe_redis(lab, chance):
    yield from until(lab.has_a_running_job)
    server = lab.services.server("redis")
    server.send(signal.SIGKILL)
    try:
        yield f"process {server.pid}"
        yield from pause(chance.uniform(0.2, 3))
    finally:
        _wait_until_gone(server)
        lab.services.start_redis()  # which saves nothing, so it comes back empty


def restart_postgres(number, lab, chance):
    # At times for longer than a lease, so that every holder loses its claim.
    away_s = chance.choice([0, 0.5, 1, 2, LEASE_S + 1])
    yield from until(lab.has_a_running_job)
    lab.watch_trials()
    lab.broken_leases.update(live_leases().values_list("pk", flat=True))
    server = lab.services.server("postgres")
    lab.is_database_up = False
    connection.close()
    server.send(number)
    try:
        yield f"away for {away_s} s"
        yield from pause(away_s)
    finally:
        _wait_until_gone(server)
        lab.services.start_postgres()
        lab.is_database_up = True


def cut_ssh(lab, chance):
    def leased():
        if not lab.is_database_up:
            return []
        addresses = set(live_leases().exclude(job=None).values_list("device__address", flat=True))
        addresses &= {address for address, _ in logins()}
        return [host for host in lab.hosts.values() if host.address in addresses]

    host = chance.choice((yield from until(leased)))
    host.drop_ssh_connections()
    yield host.name


def kill_program(program, lab, chance):
    """While traffic flows, since that is when a wrong figure could come of it."""
    into_s = chance.uniform(0.2, TRIAL_S - 0.5)

    def kill():
        for host in chance.sample(list(lab.hosts.values()), len(lab.hosts)):
            # An older iperf3 is one that hangs after an earlier fault.
            is_in_mid_trial = any(into_s < age_s < TRIAL_S for age_s in running(host, "iperf3").values())
            if is_in_mid_trial and (pids := sorted(running(host, program))):
                pid = chance.choice(pids)
                if host.run(f"if kill -9 {pid}; then echo killed; fi"):
                    return f"process {pid} of {host.name}"
        return None

    yield (yield from until(kill))


def deliver_twice(lab, chance):
    """Each of the queue's messages, twice under one id, as a broker that redelivers would."""
    yield from until(lambda: lab.has_a_running_job() and redis_server.answers(settings.REDIS_URL))
    queues = {
        LOOK_FOR_WORK: jobs_queue(settings.LAB_SITE),
        celery.SWEEP: "upkeep",
        celery.TEND_LAB: "upkeep",
    }
    with celery.app.connection_for_write() as broker:
        for task, queue in queues.items():
            for task_id in [str(uuid.uuid4())] * 2:
                celery.app.send_task(task, task_id=task_id, queue=queue, connection=broker)
    yield ", ".join(queues)


def run_two_beats(lab, chance):
    def sweeps_sent():
        return lab.log_of("beat-2").read_text().count(f"Sending due task {celery.SWEEP}")

    lab.start("beat-2", f"--schedule={lab.folder / 'second-schedule'}", "--loglevel=INFO")
    before = sweeps_sent()
    yield from until(lambda: sweeps_sent() > before and lab.has_a_running_job())
    yield "the second has sent a sweep"
    yield from pause(chance.uniform(1, 4))
    lab.celery.stop("beat-2", signal.SIGKILL)
    for schedule in lab.folder.glob("second-schedule*"):
        schedule.unlink()


def _busy_worker(lab, chance):
    def find():
        for worker in chance.sample(JOBS_WORKERS, len(JOBS_WORKERS)):
            if in_hand := lab.jobs_in_hand(worker):
                return worker, in_hand
        return None

    return (yield from until(find))


def _kill_and_restart(lab, worker, chance):
    """Only the main process is killed. Its pool must follow by itself."""
    family = lab.family(worker)
    lab.celery.stop(worker, signal.SIGKILL)
    yield worker
    yield from pause(chance.uniform(0, 1))
    lab.start(worker)
    yield from until(lambda: not any(process.is_running() for process in family))
    yield from until(lambda: len(lab.family(worker)) > 1)


def _has_come(moment, leases):
    if leases.filter(released_at=None, expires_at__gt=Now()).exists():
        return False
    if moment == "expired":
        return True
    if moment == "swept":
        return not leases.filter(released_at=None).exists()
    later = Lease.objects.filter(device__in=leases.values("device"), pk__gt=max(each.pk for each in leases))
    return later.exclude(job=None).exists()


def _wait_until_gone(server):
    wait_for(lambda: not server.is_running(), "a server to end")


# From each kind to its function, and to what it must have to itself while it is under way.
KINDS = {
    "kill a jobs worker": (kill_worker, "jobs"),
    "kill a pool process": (kill_pool_process, "jobs"),
    "kill the upkeep worker": (kill_upkeep, "upkeep"),
    "freeze a jobs worker": (freeze_worker, "jobs"),
    "kill and wipe Redis": (wipe_redis, "redis"),
    "restart PostgreSQL, fast": (partial(restart_postgres, signal.SIGINT), "postgres"),
    "restart PostgreSQL, immediate": (partial(restart_postgres, signal.SIGQUIT), "postgres"),
    "cut SSH": (cut_ssh, "ssh"),
    "kill iperf3": (partial(kill_program, "iperf3"), "iperf3"),
    "kill the tunnel daemon": (partial(kill_program, "openvpn"), "openvpn"),
    "deliver tasks twice": (deliver_twice, "messages"),
    "run two beats": (run_two_beats, "beat"),
}
