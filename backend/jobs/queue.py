"""What members do with jobs: queue, cancel, run again."""

from django.db import transaction
from django.utils import timezone

from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.plans import Plan
from backend.config.celery import nudge_worker
from backend.inventory import images
from backend.inventory.models import Image, Testbed
from backend.jobs import pinning
from backend.jobs.flashing import require_may_go_to
from backend.jobs.models import Job


@transaction.atomic
def queue_job(
    testbed: Testbed,
    plan: Plan,
    user: User | None,
    *,
    image: Image | None = None,
    returns_to_pinned: bool = False,
) -> Job:
    """A job flashes its image first, unless the router runs it already."""
    require_runnable(testbed, plan)
    if image:
        require_may_go_to(testbed.router, image)
        images.need(image)
    job = Job.objects.create(
        testbed=testbed,
        plan=plan.model_dump(mode="json"),
        owner=user,
        case_count=len(plan.cases),
        estimate_s=plan.estimate_s,
        image=image,
        returns_to_pinned=returns_to_pinned and image is not None,
    )
    nudge_worker(testbed.site)
    return job


@transaction.atomic
def queue_comparison(
    testbed: Testbed, plan: Plan, user: User, first: Image, second: Image, *, rounds: int
) -> list[Job]:
    """In turn, so that a drift of the testbed shows as a difference between rounds."""
    if first == second:
        raise UserError("Choose two different images.")
    if len({first.compat_version, second.compat_version} - {""}) > 1:
        raise UserError("These images have different compat_versions, and no flash crosses one.")
    jobs = []
    for _ in range(rounds):
        baseline, rival = (
            queue_job(testbed, plan, user, image=image, returns_to_pinned=True) for image in (first, second)
        )
        rival.baseline = baseline
        rival.save(update_fields=["baseline"])
        jobs += [baseline, rival]
    return jobs


def require_runnable(testbed: Testbed, plan: Plan) -> None:
    plan.require_places(testbed.places, testbed.name)
    testbed.require_usable()


def run_again(job: Job, user: User) -> Job:
    return queue_job(
        job.testbed, job.bench_plan(), user, image=job.image, returns_to_pinned=job.returns_to_pinned
    )


def may_cancel(job: Job, user: User) -> bool:
    return user.is_operator or job.owner_id == user.pk


@transaction.atomic
def cancel_job(job: Job) -> None:
    """A queued job ends at once, a running one once any flash is over and its devices are clean."""
    job.refresh_from_db(from_queryset=Job.objects.select_for_update(no_key=True))
    if not job.is_open:
        return
    job.cancel_requested = True
    if job.state == Job.State.QUEUED:
        job.state, job.message, job.ended_at = Job.State.CANCELLED, "", timezone.now()
        nudge_worker(job.testbed.site)  # later jobs may have been held back for this one
    job.save(update_fields=["cancel_requested", "state", "message", "ended_at"])
    pinning.note_end_of(job)
