from datetime import timedelta

import pytest
from django.db import IntegrityError
from django.utils import timezone

from backend.bench.errors import UserError
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, VirtualLabStatus
from backend.jobs.leases import ClaimLost, claim_next, end_work, save_result
from backend.jobs.models import Job, Lease
from backend.jobs.scheduler.sweep import sweep
from backend.jobs.services import cancel_job, queue_job
from tests.support.records import make_device, make_lone_router, make_plan, make_result, make_testbed
from tests.support.threads import all_at_once

pytestmark = pytest.mark.django_db


def queue(testbed=None):
    return queue_job(testbed or make_testbed(), make_plan(), None)


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def end(claim, state=Job.State.FINISHED):
    with claim.fenced() as job:
        end_work(job, state, "")


def expire():
    Lease.objects.update(expires_at=timezone.now() - timedelta(minutes=1))
    sweep()


def declare_clean():
    Errand.objects.all().delete()
    Device.objects.update(state="ready")


@pytest.mark.parametrize(("state", "cause"), [("new", "not confirmed"), ("retired", "retired")])
def test_an_unusable_device_is_refused_at_once(state, cause):
    with pytest.raises(UserError, match=cause):
        queue(make_testbed(server=make_device(state=state)))


def test_forwarding_needs_a_client():
    with pytest.raises(UserError, match="needs a client"):
        queue(make_testbed(client=None))


def test_site_to_site_needs_a_target():
    with pytest.raises(UserError, match="needs a target"):
        queue_job(make_testbed(), make_plan(topology="site-to-site"), None)


def test_testbeds_that_share_only_a_target_take_turns():
    target = make_device()
    first, second = (queue(make_testbed(target=target)) for _ in range(2))
    assert (claim_next().work, claim_next()) == (first, None)
    assert f"Waiting for {target.name}" in fresh(second).message


def test_a_router_alone_leases_only_itself():
    job = queue_job(make_lone_router(), make_plan(topology="loopback"), None)
    claim_next()
    assert [lease.device for lease in job.leases.all()] == [job.testbed.router]


@pytest.mark.parametrize("half", ["target", "client", "server"])
def test_the_database_refuses_a_place_without_its_cable(half):
    with pytest.raises(IntegrityError, match=f"a_{half}_is_wired"):
        make_lone_router(**{half: make_device()})


def test_claims_at_once_never_double_book(transactional_db):
    server = make_device()
    groups = [{"server": server}, {"resources": ["switch"]}]
    jobs = [queue(make_testbed(**shared)) for shared in groups for _ in range(4)]
    claims = all_at_once(claim_next, 8)
    assert sorted(claim.work.pk for claim in claims if claim) == [jobs[0].pk, jobs[4].pk]
    assert Lease.objects.count() == 7


@pytest.mark.parametrize("held", ["device", "resource"])
def test_the_database_itself_refuses_a_second_lease(held):
    queue(make_testbed(resources=["switch"]))
    claim_next()
    lease = Lease.objects.exclude(**{held: None}).first()
    with pytest.raises(IntegrityError, match=f"one_live_lease_for_each_{held}"):
        Lease.objects.create(**{held: getattr(lease, held)}, job=queue(), expires_at=lease.expires_at)


def test_a_waiting_job_says_why_and_holds_up_no_other_testbed():
    running = queue()
    second, third, elsewhere = queue(running.testbed), queue(running.testbed), queue()
    assert [claim_next().work, claim_next().work, claim_next()] == [running, elsewhere, None]
    sweep()
    assert f"in use by job {running.pk}" in fresh(second).message
    assert "earlier jobs" in fresh(third).message


def test_later_jobs_do_not_starve_one_that_needs_more():
    queue(make_testbed(resources=["a"]))
    first = claim_next()
    wide, later = queue(make_testbed(resources=["a", "b"])), queue(make_testbed(resources=["b"]))
    assert claim_next() is None
    assert f"promised to job {wide.pk}" in fresh(later).message
    end(first)
    second = claim_next()
    assert second.work == wide
    assert second.sequence > first.sequence


def test_a_dirty_router_does_not_hold_up_testbeds_that_share_its_server():
    stuck = queue(make_testbed(router=make_device(state="dirty")))
    other = queue(make_testbed(server=stuck.testbed.server))
    assert claim_next().work == other
    assert "to be cleaned" in fresh(stuck).message


def test_a_probe_waits_for_the_running_job_and_goes_before_the_next():
    testbed = queue().testbed
    running = claim_next()
    queue(testbed)
    probe = start_errand("probe", testbed.router)
    assert claim_next() is None
    assert "in use by job" in fresh(probe).message
    end(running)
    assert claim_next().work == probe


def test_an_install_takes_its_testbeds_resources():
    start_errand("install", make_testbed(resources=["switch"]).router)
    queue(make_testbed(resources=["switch"]))
    assert claim_next().work.kind == "install"
    assert claim_next() is None


def test_a_cancelled_job_is_never_claimed():
    job = queue()
    cancel_job(job)
    assert (job.state, claim_next()) == ("cancelled", None)


def test_a_holder_learns_of_a_cancellation_and_it_outlasts_a_lost_worker():
    job = queue()
    claim = claim_next()
    assert not claim.renew()
    cancel_job(job)
    assert claim.renew()
    expire()
    assert fresh(job).state == "cancelled"


def test_the_sweep_leaves_a_renewed_lease_alone():
    job = queue()
    claim = claim_next()
    Lease.objects.update(expires_at=timezone.now() - timedelta(minutes=1))
    claim.renew()
    sweep()
    assert fresh(job).state == "running"


def test_an_expired_lease_queues_the_job_behind_one_clean_for_each_device():
    job = queue()
    claim_next()
    expire()
    sweep()
    assert fresh(job).state == "queued"
    assert set(Device.objects.values_list("state", flat=True)) == {"dirty"}
    assert [claim_next().work.kind for _ in range(3)] == ["clean"] * 3
    assert claim_next() is None


def test_an_earlier_attempt_cannot_write():
    job = queue()
    stale = claim_next()
    expire()
    declare_clean()
    assert claim_next().work == job
    with pytest.raises(ClaimLost):
        save_result(stale, 1, make_result())
    with pytest.raises(ClaimLost):
        stale.renew()


def test_three_lost_attempts_fail_a_job_and_hand_backs_do_not_count():
    job, states = queue(), []
    for _ in range(3):
        end(claim_next(), Job.State.QUEUED)
        claim_next()
        expire()
        declare_clean()
        states.append(fresh(job).state)
    assert states == ["queued", "queued", "failed"]


def test_a_lost_probe_dirties_nothing():
    probe = start_errand("probe", make_device())
    claim_next()
    expire()
    assert (fresh(probe).state, Device.objects.get().state) == ("failed", "ready")


def test_a_failed_clean_backs_off_in_the_same_row_until_someone_asks_again():
    device = make_device(state="dirty")
    sweep()
    with claim_next().fenced() as errand:
        end_work(errand, Errand.State.FAILED, "It does not answer.")
    assert errand.not_before > errand.started_at
    Errand.objects.update(not_before=timezone.now() + timedelta(hours=1))
    sweep()
    assert claim_next() is None
    assert Errand.objects.get().message.startswith("It does not answer.")
    start_errand("clean", device)
    assert claim_next().work == errand


def test_a_killed_virtual_lab_is_not_believed_to_be_ready():
    job = queue()
    status = VirtualLabStatus.objects.create(state="ready", testbed=job.testbed)
    assert claim_next() is None
    assert "virtual lab, which is not running" in fresh(job).message
    assert fresh(status).state == "stopped"


def test_a_job_handed_back_before_its_first_trial_waits_for_the_pinned_firmware():
    job = queue()
    end(claim_next(), Job.State.QUEUED)
    Device.objects.filter(pk=job.testbed.router_id).update(owes_return=True)
    assert claim_next() is None
    assert "pinned firmware" in fresh(job).message
