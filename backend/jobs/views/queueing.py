"""Choosing a testbed and a plan, with what that will take."""

from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.bench.errors import UserError
from backend.common.pages import posted, refusal_on_form
from backend.inventory.models import Device, HardwareModel
from backend.jobs.choosing import able_testbeds, choose_testbed, devices_in
from backend.jobs.forms import JobForm
from backend.jobs.models import Job
from backend.jobs.queue import queue_job
from backend.jobs.quotas import standing
from backend.jobs.shortages import are_being_installed, shortages


@members_only
def job_add(request: MemberRequest) -> HttpResponse:
    # Without JavaScript, a second button posts the form for its estimate alone.
    is_estimate = "estimate" in request.POST
    form = JobForm(None if is_estimate else posted(request), user=request.user)
    if form.is_valid():
        with refusal_on_form(form):
            values = form.cleaned_data
            job = queue_job(
                values["testbed"],
                values["plan"].to_bench(),
                request.user,
                priority=values["priority"] or Job.Priority.NORMAL,
                notify=values["notify"],
            )
            return redirect("job", job.pk)
    context = _estimate(form, request.POST or request.GET)
    form.initial.update(testbed=context["target"], plan=context["plan"])
    if is_estimate:
        form.initial.update(priority=request.POST.get("priority"), notify="notify" in request.POST)
    return render(
        request, "jobs/job_form.html", {"form": form, "standing": standing(request.user), **context}
    )


@members_only
@require_safe
def job_estimate(request: MemberRequest) -> HttpResponse:
    return render(request, "jobs/job_estimate.html", _estimate(JobForm(user=request.user), request.GET))


def _estimate(form: JobForm, wanted: QueryDict) -> dict[str, Any]:
    target = form.choice("testbed", wanted.get("testbed"))
    plan = form.choice("plan", wanted.get("plan"))
    context = {"target": target, "plan": plan}
    if not (target and plan):
        return context
    context["content"] = content = plan.to_bench()
    try:
        testbed = choose_testbed(target, content)
    except UserError as error:
        return context | {"obstacle": str(error)}
    if isinstance(target, HardwareModel):
        able = able_testbeds(target, content, None)
        context["candidates"] = [each for each in able if not devices_in(each, Device.State.QUARANTINED)]
    lacking = shortages(testbed, content)
    return context | {
        "testbed": testbed,
        "shortages": lacking,
        "is_installing": are_being_installed(lacking),
        "in_maintenance": devices_in(testbed, Device.State.MAINTENANCE),
        "open_jobs": testbed.jobs.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING]).count(),
    }
