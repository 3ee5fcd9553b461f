"""Choosing a testbed and a plan, with what that will take, and installing what the testbed lacks for it."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.bench.errors import UserError
from backend.common.pages import posted, refusal_on_form
from backend.inventory.errands import InstallRequest, ask_for
from backend.inventory.models import Device, Errand, HardwareModel, Image, Testbed
from backend.jobs import placement
from backend.jobs.forms import FirmwareComparisonForm, JobForm
from backend.jobs.models import Plan
from backend.jobs.quotas import standing
from backend.jobs.services import queue_comparison, queue_job


@members_only
def job_add(request: MemberRequest) -> HttpResponse:
    # Without JavaScript, a second button posts the form for its estimate alone.
    is_estimate = "estimate" in request.POST
    form = JobForm(None if is_estimate else posted(request), user=request.user)
    if form.is_valid():
        with refusal_on_form(form):
            target = form.cleaned_data.pop("testbed")
            return redirect(queue_job(target, user=request.user, **form.cleaned_data))
    context = _estimate(form, request.POST or request.GET)
    form.initial.update(testbed=context["target"], plan=context["plan"])
    if is_estimate:
        form.initial.update(priority=request.POST.get("priority"), notify="notify" in request.POST)
    return render(
        request, "jobs/job_form.html", {"form": form, "standing": standing(request.user), **context}
    )


@members_only
def firmware_comparison_add(request: MemberRequest) -> HttpResponse:
    form = FirmwareComparisonForm(posted(request), user=request.user)
    if form.is_valid():
        with refusal_on_form(form):
            jobs = queue_comparison(user=request.user, **form.cleaned_data)
            messages.success(request, f"Queued the jobs {', '.join(str(job.pk) for job in jobs)}.")
            return redirect("job", jobs[0].pk)
    form.initial.update({name: form.choice(name, request.GET.get(name)) for name in ("testbed", "plan")})
    context = {
        "form": form,
        "has_router": Testbed.objects.in_service().filter(router__is_flashable=True).exists(),
        "has_images": Image.objects.filter(is_kept=True).count() > 1,
    }
    return render(request, "jobs/firmware_comparison_form.html", context)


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
        testbed = placement.choose_testbed(target, content)
    except UserError as error:
        return context | {"obstacle": str(error)}
    if isinstance(target, HardwareModel):
        context["candidates"] = placement.healthy_testbeds(target, content, None)
    lacking = placement.shortages(testbed, content)
    return context | {
        "testbed": testbed,
        "shortages": lacking,
        "is_installing": placement.are_being_installed(lacking),
        "in_maintenance": placement.devices_in(testbed, Device.State.MAINTENANCE),
        "open_jobs": testbed.jobs.open().count(),
    }


class RelayForm(forms.Form):
    """A field for each place whose device has feeds."""

    def __init__(self, data: QueryDict | None, lacking: list[placement.Shortage]) -> None:
        super().__init__(data)
        for each in (each for each in lacking if each.facts.feeds):
            self.fields[each.place] = forms.MultipleChoiceField(
                label=f"Feeds for the worker to fetch for {each.device.name}",
                choices=[(feed, feed) for feed in each.facts.feeds],
                required=False,
                widget=forms.CheckboxSelectMultiple,
                help_text="Tick them all if it has no internet and you trust them. The addresses come from the device.",
            )


@operators_only
def testbed_install(request: MemberRequest, pk: int, plan_pk: int) -> HttpResponse:
    testbed, plan = get_object_or_404(Testbed, pk=pk), get_object_or_404(Plan, pk=plan_pk)
    lacking = placement.shortages(testbed, plan.to_bench())
    form = RelayForm(posted(request), lacking)
    back = f"{reverse('job_add')}?{urlencode({'testbed': pk, 'plan': plan_pk})}"
    if lacking and form.is_valid():
        with refusal_on_form(form), transaction.atomic():
            for each in lacking:
                wanted = InstallRequest(
                    packages=each.packages, relay_feeds=form.cleaned_data.get(each.place, [])
                )
                ask_for(Errand.Kind.INSTALL, each.device, request.user, wanted.model_dump())
            messages.success(
                request, "The install is queued, ahead of any job. Each device's page shows how it goes."
            )
            return redirect(back)
    context = {"testbed": testbed, "plan": plan, "shortages": lacking, "form": form, "back": back}
    return render(request, "jobs/testbed_install.html", context)
