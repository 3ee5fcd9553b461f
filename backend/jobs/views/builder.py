"""The pages of the form that builds a plan. Adding or removing an item posts the whole form back."""

import re
from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from backend.accounts.access import MemberRequest, members_only
from backend.bench import plans
from backend.bench.documents import read_document
from backend.bench.errors import UserError
from backend.bench.schema import Scalar
from backend.bench.tunnels import BASELINE, tunnels
from backend.jobs.forms import PlanForm, StartForm
from backend.jobs.models import Plan
from backend.jobs.plans.draft import SETTINGS, Draft
from backend.jobs.plans.fields import SECTIONS, traffic_fields
from backend.jobs.plans.services import save_plan
from backend.jobs.views.plans import plan_to_change, render_editor

_ACTION = re.compile(rf"(add|remove) ({'|'.join(SECTIONS)})(?: ([1-9][0-9]{{0,3}}))?")


@members_only
def plan_build(request: MemberRequest) -> HttpResponse:
    start = StartForm(request.GET or None)
    opening = plans.Plan.model_validate({"name": "my plan", "tunnels": BASELINE})
    if start.is_valid() and (source := start.cleaned_data["start"]):
        limit = Plan._meta.get_field("name").max_length
        opening = source.to_bench().model_copy(update={"name": f"copy of {source.name}"[:limit]})
    return _builder(request, opening, None, start)


@members_only
def plan_rebuild(request: MemberRequest, pk: int) -> HttpResponse:
    plan = plan_to_change(request, pk)
    return _builder(request, plan.to_bench(), plan, None)


@members_only
@require_POST
def plan_preview(request: MemberRequest) -> HttpResponse:
    return render(request, "jobs/builder/preview.html", _preview(Draft.posted(request.POST)))


def _builder(
    request: MemberRequest, opening: plans.Plan, plan: Plan | None, start: StartForm | None
) -> HttpResponse:
    draft = Draft.posted(request.POST) if request.method == "POST" else Draft.of_plan(opening)
    action = request.POST.get("action", "")
    focus = _change(draft, action, request.POST)
    context = _preview(draft)
    if action == "yaml":
        form = PlanForm(initial={"source": context["source"]})
        return render_editor(
            request, form, plan, reverse("plan_edit", args=[plan.pk]) if plan else reverse("plan_add")
        )
    if action == "save":
        try:
            return redirect("plan", save_plan(context["source"], request.user, plan).pk)
        except UserError as error:
            context["refusal"], focus = str(error), "status"
    context |= {
        "draft": draft,
        "entries": {entry.about.name: entry for entry in draft.entries},
        "leading": ("name", "description", "topology"),
        "focus": focus,
        "plan": plan,
        "start": start,
        "tunnels": tunnels().values(),
        "traffic_kinds": traffic_fields(),
    }
    return render(request, "jobs/builder/page.html", context)


def _change(draft: Draft, action: str, data: QueryDict) -> str:
    """Return the section that the keyboard's focus goes back to, unless a new item takes it."""
    if action == "add every tunnel":
        draft.add_other_tunnels()
        return "tunnels"
    if match := _ACTION.fullmatch(action):
        verb, section, number = match.groups()
        if verb == "add":
            draft.add(section, data.get(f"new-{section}", SETTINGS))
        elif number:
            draft.remove(section, int(number))
            return section
    return ""


def _preview(draft: Draft) -> dict[str, Any]:
    """By way of the YAML, so that what is shown is what would be saved."""
    source = draft.to_yaml()
    try:
        content = read_document(plans.Plan, source, "The plan")
    except UserError as error:
        return {"source": source, "refusal": str(error)}
    return {"source": source, "content": content, "possible_factors": _two_valued(content)}


def _two_valued(plan: plans.Plan) -> list[str]:
    levels: dict[str, set[Scalar]] = {}
    for case in plan.cases:
        for name, value in case.factors.items():
            levels.setdefault(name, set()).add(value)
    return [name for name, values in levels.items() if len(values) == 2]
