import re
from typing import get_args

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.bench import plans
from backend.bench.plans.designs import LETTERS
from backend.bench.plans.plan import MAX_HOURS
from backend.bench.plans.sweeps import MAX_CASES, distinct
from backend.bench.schema import Scalar
from backend.bench.tunnels import tunnels
from backend.common.pages import page_of, posted, refusal_on_form
from backend.jobs.forms import PlanForm
from backend.jobs.models import Plan
from backend.jobs.plans import fields
from backend.jobs.plans.services import delete_plan, may_edit, save_plan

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
    content = plan.to_bench()
    context = {
        "plan": plan,
        "content": content,
        "may_edit": may_edit(plan, request.user),
        "factors": _factors(content),
    }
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
    plan = plan_to_change(request, pk)
    return _editor(request, plan.source, plan)


@members_only
def plan_delete(request: MemberRequest, pk: int) -> HttpResponse:
    plan = plan_to_change(request, pk)
    if request.method != "POST":
        return render(
            request, "parts/delete.html", {"name": plan.name, "note": "Jobs keep their own copy of it."}
        )
    delete_plan(plan, request.user)
    messages.success(request, f"Deleted {plan.name}.")
    return redirect("plans")


@members_only
@require_safe
def plan_reference(request: MemberRequest) -> HttpResponse:
    context = {
        "example": EXAMPLE,
        "plan_fields": [each for each in fields.plan_fields() if each.name not in ("name", "description")],
        "topologies": {each: plans.places_of(each) for each in get_args(plans.Topology)},
        "traffic_kinds": fields.traffic_fields(),
        "traffic_fields": dict.fromkeys(each for own in fields.traffic_fields().values() for each in own),
        "settings_fields": fields.settings_fields(),
        "design_fields": fields.design_fields(),
        "tunnels": [(each, fields.option_fields(name)) for name, each in tunnels().items()],
        "max_cases": MAX_CASES,
        "max_hours": MAX_HOURS,
    }
    return render(request, "jobs/plan_reference.html", context)


def _factors(plan: plans.Plan) -> list[tuple[str, str, list[Scalar]]]:
    """Each factor's letter and name, and its low and high level."""
    if plan.design is None:
        return []
    # A fraction may start on a high level.
    points = [
        case.factors
        for case in plans.Plan.model_construct(
            **{name: getattr(plan, name) for name in plans.Plan.model_fields if name != "design"}
        ).cases
    ]
    return [
        (letter, name, distinct(point[name] for point in points if name in point))
        for letter, name in zip(LETTERS, plan.design.factors, strict=False)
    ]


def plan_to_change(request: MemberRequest, pk: int) -> Plan:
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
    return render_editor(request, form, plan, request.path)


def render_editor(request: MemberRequest, form: PlanForm, plan: Plan | None, action: str) -> HttpResponse:
    context = {
        "form": form,
        "plan": plan,
        "action": action,
        "tunnels": tunnels().values(),
        "keys": {
            "topology": get_args(plans.Topology),
            "traffic": list(fields.traffic_fields()),
            "settings": [each.name for each in fields.settings_fields()],
            "design": [each.name for each in fields.design_fields()],
        },
        "trial_fields": [each for each in fields.plan_fields() if each.description],
    }
    return render(request, "jobs/plan_form.html", context)
