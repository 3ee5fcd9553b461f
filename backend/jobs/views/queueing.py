"""Choosing a testbed and a plan, with what that will take."""

from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.bench.errors import UserError
from backend.config.pages import posted, refusal_on_form
from backend.jobs.forms import JobForm
from backend.jobs.models import Job
from backend.jobs.queue import queue_job, require_runnable


@members_only
def job_add(request: MemberRequest) -> HttpResponse:
    # Without JavaScript, a second button posts the form for its estimate alone.
    form = JobForm(None if "estimate" in request.POST else posted(request))
    if form.is_valid():
        with refusal_on_form(form):
            job = queue_job(form.cleaned_data["testbed"], form.cleaned_data["plan"].to_bench(), request.user)
            return redirect("job", job.pk)
    context = _estimate(form, request.POST or request.GET)
    form.initial = {"testbed": context["testbed"], "plan": context["plan"]}
    return render(request, "jobs/job_form.html", {"form": form, **context})


@members_only
@require_safe
def job_estimate(request: MemberRequest) -> HttpResponse:
    return render(request, "jobs/job_estimate.html", _estimate(JobForm(), request.GET))


def _estimate(form: JobForm, wanted: QueryDict) -> dict[str, Any]:
    testbed = form.choice("testbed", wanted.get("testbed"))
    plan = form.choice("plan", wanted.get("plan"))
    context = {"testbed": testbed, "plan": plan}
    if testbed and plan:
        context["content"] = plan.to_bench()
        context["jobs_ahead"] = testbed.jobs.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING]).count()
        try:
            require_runnable(testbed, context["content"])
        except UserError as error:
            context["obstacle"] = str(error)
    return context
