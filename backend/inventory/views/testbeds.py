from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from backend.accounts import audit
from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.bench.devices.inspection.findings import WORST_FIRST
from backend.bench.errors import UserError
from backend.bench.units import counted
from backend.common.locks import Lock, exclusively
from backend.common.pages import page_of, posted, refusal_as_message, refusal_on_form
from backend.inventory.errands import ask_for
from backend.inventory.forms.testbeds import TestbedForm
from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.inventory.signals import vacating
from backend.inventory.views.actions import action

_FORM = "inventory/testbed_form.html"
RECENT_JOBS = 10
WITH_DEVICES = Testbed.objects.prefetch_related(
    *(Prefetch(place, Device.objects.with_status().select_related("model", "firmware")) for place in PLACES)
)


@members_only
@require_safe
def testbed_list(request: MemberRequest) -> HttpResponse:
    return render(request, "inventory/testbed_list.html", {"page": page_of(request, WITH_DEVICES.all())})


@members_only
@require_safe
def testbed_detail(request: MemberRequest, pk: int) -> HttpResponse:
    testbed = get_object_or_404(WITH_DEVICES, pk=pk)
    errand = testbed.errands.filter(kind=Errand.Kind.CHECK).first() if request.user.is_operator else None
    findings = errand.answer.get("findings", []) if errand else []
    context = {
        "testbed": testbed,
        "errand": errand,
        "findings": sorted(findings, key=lambda each: WORST_FIRST.index(each["outcome"])),
        "is_changing": errand and errand.is_open,
        "jobs": testbed.jobs.for_display()[:RECENT_JOBS],
    }
    return render(request, "inventory/testbed_detail.html", context)


@operators_only
def edit_testbed(request: MemberRequest, pk: int | None = None) -> HttpResponse:
    testbed = None if pk is None else get_object_or_404(Testbed, pk=pk)
    context = {"testbed": testbed, "name": testbed and testbed.name}
    form = TestbedForm(posted(request), instance=testbed)
    if request.method == "POST":
        # Under the lock, so that neither a claim nor a second click comes between checking and saving.
        with refusal_on_form(form), exclusively(Lock.QUEUE):
            if form.is_valid():
                if testbed and set(form.changed_data) - {"name"}:
                    _require_idle(testbed)
                    testbed.require_no_paused_job()
                    if "confirmed" not in request.POST and (effects := _effects_of_rewiring(form)):
                        return render(request, _FORM, {"form": form, "effects": effects, **context})
                    testbed.errands.all().delete()  # a check of the old wiring says nothing of the new
                saved = form.save()
                if form.has_changed():
                    changes = ", ".join(form.changed_data) if testbed else saved.name
                    audit.record(request.user, "edited" if testbed else "added", saved, changes)
                return redirect("testbed", saved.pk)
    return render(request, _FORM, {"form": form, **context})


testbed_check = action(Testbed, lambda testbed, by: ask_for(Errand.Kind.CHECK, testbed, by.user))


@operators_only
def testbed_delete(request: MemberRequest, pk: int) -> HttpResponse:
    testbed = get_object_or_404(Testbed, pk=pk)
    if request.method != "POST":
        return render(request, "parts/delete.html", {"name": testbed.name, "note": "Its devices stay."})
    with refusal_as_message(request), exclusively(Lock.QUEUE):
        _require_idle(testbed)
        vacating.send(Testbed, testbed=testbed)
        if testbed.jobs.exists():
            raise UserError(
                f"{testbed.name} has jobs, which need it as their record, so it cannot be deleted."
            )
        if testbed.subscriptions.exists():
            raise UserError(f"{testbed.name} has a subscription. Delete that first.")
        audit.record(request.user, "deleted", testbed, testbed.name)
        testbed.delete()
        messages.success(request, f"Deleted {testbed.name}.")
        return redirect("testbeds")
    return redirect("testbed", pk)


def _effects_of_rewiring(form: TestbedForm) -> list[str]:
    """The form's instance has the new wiring already."""
    testbed, effects = form.instance, []
    if not set(form.changed_data) - {"name", "resources", "new_resource"}:
        return []
    waiting = list(
        testbed.jobs.filter(state="queued", wanted_model=None).values_list("plan__topology", flat=True)
    )
    if unfit := sum(not set(each) <= set(testbed.topologies) for each in waiting):
        effects.append(f"{counted(unfit, 'waiting job')} will fail, for lack of a place that the plan needs.")
    if fit := len(waiting) - unfit:
        router = f", and measure {testbed.router}" * ("router" in form.changed_data)
        effects.append(f"{counted(fit, 'waiting job')} will run on the new wiring{router}.")
    if count := testbed.subscriptions.count():
        effects.append(
            f"For {counted(count, 'subscription')}, figures from before and after this change will not be compared."
        )
    former = {form.initial[place] for place in PLACES if place in form.changed_data} - {None}
    for device in Device.objects.filter(
        pk__in=former, bookings__isnull=False, bookings__closed_at=None
    ).distinct():
        effects.append(f"{device} is booked. Its bookings keep it, and get no other device in its place.")
    return effects


def _require_idle(testbed: Testbed) -> None:
    if (
        testbed.jobs.filter(state="running").exists()
        or testbed.errands.filter(state=Errand.State.RUNNING).exists()
    ):
        raise UserError("The testbed is in use. Try again when the work on it has ended.")
