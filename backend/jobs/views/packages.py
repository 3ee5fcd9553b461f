"""Installs, in one step, what a testbed lacks for a plan."""

from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from backend.accounts.access import MemberRequest, operators_only
from backend.common.pages import posted, refusal_on_form
from backend.inventory.errands import InstallRequest, ask_for
from backend.inventory.models import Errand, Testbed
from backend.jobs.models import Plan
from backend.jobs.shortages import Shortage, shortages


class RelayForm(forms.Form):
    """A field for each place whose device has feeds."""

    def __init__(self, data: QueryDict | None, lacking: list[Shortage]) -> None:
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
    lacking = shortages(testbed, plan.to_bench())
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
