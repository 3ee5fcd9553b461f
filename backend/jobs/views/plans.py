import re
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.bench import plans
from backend.bench.plans.plan import MAX_HOURS
from backend.bench.plans.sweeps import MAX_CASES
from backend.bench.tunnels import tunnels
from backend.config.pages import page_of, posted, refusal_on_form
from backend.jobs.forms import PlanForm
from backend.jobs.models import Plan
from backend.jobs.plans import may_edit, save_plan

EXAMPLE = """\
name: my plan
tunnels:
  - none
  - wireguard
  - tunnel: openvpn
    options:
      cipher: [aes-128-gcm, aes-256-gcm]
traffic: [tcp, ping]
repeats: 3
duration_s: 10
"""


@members_only
@require_safe
def plan_list(request: MemberRequest) -> HttpResponse:
    return render(
        request, "jobs/plan_list.html", {"page": page_of(request, Plan.objects.select_related("author"))}
    )


@members_only
@require_safe
def plan_detail(request: MemberRequest, pk: int) -> HttpResponse:
    plan = get_object_or_404(Plan, pk=pk)
    context = {"plan": plan, "content": plan.to_bench(), "may_edit": may_edit(plan, request.user)}
    return render(request, "jobs/plan_detail.html", context)


@members_only
def plan_add(request: MemberRequest) -> HttpResponse:
    return _editor(request, EXAMPLE)


@members_only
def plan_copy(request: MemberRequest, pk: int) -> HttpResponse:
    source = get_object_or_404(Plan, pk=pk).source
    # Only a plain name is changed. Any other is left for the writer, who is told that it is taken.
    return _editor(request, re.sub(r"^name: +(?=\w)", "name: copy of ", source, count=1, flags=re.MULTILINE))


@members_only
def plan_edit(request: MemberRequest, pk: int) -> HttpResponse:
    plan = _plan_to_change(request, pk)
    return _editor(request, plan.source, plan)


@members_only
def plan_delete(request: MemberRequest, pk: int) -> HttpResponse:
    plan = _plan_to_change(request, pk)
    if request.method != "POST":
        return render(
            request, "parts/delete.html", {"name": plan.name, "note": "Jobs keep their own copy of it."}
        )
    plan.delete()
    messages.success(request, f"Deleted {plan.name}.")
    return redirect("plans")


@members_only
@require_safe
def plan_reference(request: MemberRequest) -> HttpResponse:
    context = {
        "example": EXAMPLE,
        "numbers": [
            each
            for each in _settings(plans.Plan.model_json_schema())
            if each["type"] == "integer" and each["description"]
        ],
        "tunnels": [(each, _settings(each.options.model_json_schema())) for each in tunnels().values()],
        "max_cases": MAX_CASES,
        "max_hours": MAX_HOURS,
    }
    return render(request, "jobs/plan_reference.html", context)


def _settings(schema: dict[str, Any]) -> list[dict[str, Any]]:
    blank = {"type": "", "description": ""}
    return [blank | details | {"name": name} for name, details in schema.get("properties", {}).items()]


def _plan_to_change(request: MemberRequest, pk: int) -> Plan:
    plan = get_object_or_404(Plan, pk=pk)
    if not may_edit(plan, request.user):
        raise PermissionDenied(
            "A plan is changed by its author or an operator, and a preset by nobody. Copy it."
        )
    return plan


def _editor(request: MemberRequest, source: str, plan: Plan | None = None) -> HttpResponse:
    form = PlanForm(posted(request), request.FILES or None, initial={"source": source})
    if form.is_valid():
        with refusal_on_form(form):
            return redirect("plan", save_plan(form.cleaned_data["source"], request.user, plan).pk)
    return render(request, "jobs/plan_form.html", {"form": form, "plan": plan, "tunnels": tunnels().values()})
