"""Whether a testbed can take a new job, what it lacks for it, and which one stands in for a model."""

from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.errors import UserError, refusal_of
from backend.bench.measure.requirements import installable
from backend.bench.needs import packages_for
from backend.bench.plans import Plan
from backend.inventory.models import PLACES, Device, Errand, HardwareModel, Image, Testbed
from backend.jobs.firmware.compatibility import require_may_go_to
from backend.jobs.models import Job

Target = Testbed | HardwareModel
"""Where a member wants a job to run: on this testbed, or on any whose router is of this model."""

MAX_NAMED = 5


def open_model(job: Job) -> HardwareModel | None:
    """The model that it wants, for as long as its testbed is provisional."""
    return None if job.started_at else job.wanted_model


def where(job: Job) -> str:
    return f"any {model}" if (model := open_model(job)) else job.testbed.name


def devices_in(testbed: Testbed, *states: Device.State) -> list[Device]:
    return [device for device in testbed.places.values() if device.state in states]


def require_runnable(testbed: Testbed, plan: Plan, image: Image | None = None) -> None:
    plan.require_places(testbed.places, testbed.name)
    testbed.require_usable()
    if image:
        require_may_go_to(testbed.router, image)


def able_testbeds(model: HardwareModel, plan: Plan, image: Image | None) -> list[Testbed]:
    """Those that could run it, if only after a repair. The healthy come first, and then the least busy."""
    able = [each for each in _with_model(model) if not refusal_of(require_runnable, each, plan, image)]
    halted = (Device.State.QUARANTINED, Device.State.MAINTENANCE)
    return sorted(able, key=lambda each: [bool(devices_in(each, state)) for state in halted])


def choose_testbed(target: Target, plan: Plan, image: Image | None = None) -> Testbed:
    """Raises UserError if a new job would have nowhere to run."""
    if isinstance(target, Testbed):
        require_runnable(target, plan, image)
        if why := _why_quarantined(target):
            raise UserError(f"{why} {_alternatives(target, plan, image)}")
        return target
    if healthy := healthy_testbeds(target, plan, image):
        return healthy[0]
    reasons = dict.fromkeys(
        refusal_of(require_runnable, each, plan, image) or _why_quarantined(each)
        for each in _with_model(target)
    )
    if not reasons:
        raise UserError(f"No testbed in service has a {target} as its router. Choose another model.")
    raise UserError("\n".join([f"No testbed with a {target} can take this job.", *list(reasons)[:MAX_NAMED]]))


def _with_model(model: HardwareModel) -> QuerySet[Testbed]:
    is_open = Q(jobs__state__in=Job.OPEN_STATES)
    return (
        Testbed.objects.in_service()
        .filter(router__model=model)
        .select_related(*PLACES)
        .alias(open_jobs=Count("jobs", filter=is_open))
        .order_by("open_jobs", "name")
    )


def healthy_testbeds(model: HardwareModel, plan: Plan, image: Image | None) -> list[Testbed]:
    return [each for each in able_testbeds(model, plan, image) if not _why_quarantined(each)]


def _why_quarantined(testbed: Testbed) -> str:
    if devices := devices_in(testbed, Device.State.QUARANTINED):
        return f"{devices[0]} is quarantined, so {testbed} takes no new jobs."
    return ""


def _alternatives(testbed: Testbed, plan: Plan, image: Image | None) -> str:
    model = testbed.router.model
    if model and (others := healthy_testbeds(model, plan, image)):
        names = ", ".join(each.name for each in others[:MAX_NAMED])
        return f"Ask for any {model}, or choose another testbed that has one: {names}."
    return (
        "No other testbed with this router can take it. Try again once an operator has released the device."
    )


@dataclass(frozen=True)
class Shortage:
    place: Place
    device: Device
    facts: Facts
    packages: list[str]


def shortages(testbed: Testbed, plan: Plan) -> list[Shortage]:
    facts = {place: probed for place, device in testbed.places.items() if (probed := device.probed)}
    return [
        Shortage(place, testbed.places[place], facts[place], packages_for(needs, facts[place]))
        for place, needs in installable(plan, facts).items()
    ]


def are_being_installed(lacking: list[Shortage]) -> bool:
    installs = Errand.objects.open().filter(
        kind=Errand.Kind.INSTALL, device__in=[each.device for each in lacking]
    )
    coming = {(each.device_id, name) for each in installs for name in each.request["packages"]}
    return all((each.device.pk, name) in coming for each in lacking for name in each.packages)
