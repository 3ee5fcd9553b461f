"""Stored plans, and the two ways to write one: as YAML in the editor, or in the builder's form."""

import re
from collections import defaultdict
from typing import Any, get_args

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.bench import plans
from backend.bench.documents import read_document
from backend.bench.errors import UserError
from backend.bench.plans.designs import LETTERS
from backend.bench.plans.plan import MAX_HOURS
from backend.bench.plans.sweeps import MAX_CASES
from backend.bench.schema import Scalar
from backend.bench.tunnels import BASELINE, tunnels
from backend.common.pages import page_of, posted, refusal_on_form
from backend.jobs.forms import PlanForm, StartForm
from backend.jobs.models import Plan
from backend.jobs.plans import builder
from backend.jobs.plans.builder import SECTIONS, SETTINGS, Draft
from backend.jobs.plans.services import delete_plan, editable, may_edit, save_plan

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
_ACTION = re.compile(rf"(add|remove) ({'|'.join(SECTIONS)})(?: ([1-9][0-9]{{0,3}}))?")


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
    plan = editable(get_object_or_404(Plan, pk=pk), request.user)
    return _editor(request, plan.source, plan)


@members_only
def plan_delete(request: MemberRequest, pk: int) -> HttpResponse:
    plan = editable(get_object_or_404(Plan, pk=pk), request.user)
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
        "plan_fields": [each for each in builder.plan_fields() if each.name not in ("name", "description")],
        "topologies": {each: plans.places_of(each) for each in get_args(plans.Topology)},
        "traffic_kinds": builder.traffic_fields(),
        "traffic_fields": dict.fromkeys(each for own in builder.traffic_fields().values() for each in own),
        "settings_fields": builder.settings_fields(),
        "design_fields": builder.design_fields(),
        "tunnels": [(each, builder.option_fields(name)) for name, each in tunnels().items()],
        "max_cases": MAX_CASES,
        "max_hours": MAX_HOURS,
    }
    return render(request, "jobs/plan_reference.html", context)


def _factors(plan: plans.Plan) -> list[tuple[str, str, list[Scalar]]]:
    """Each factor's letter and name, and its low and high level."""
    if plan.design is None:
        return []
    # A fraction may start on a high level.
    full = {name: getattr(plan, name) for name in plans.Plan.model_fields if name != "design"}
    levels = _levels(plans.Plan.model_construct(**full))
    return [(letter, name, levels[name]) for letter, name in zip(LETTERS, plan.design.factors, strict=False)]


def _editor(request: MemberRequest, source: str, plan: Plan | None = None) -> HttpResponse:
    form = PlanForm(posted(request), request.FILES or None, initial={"source": source})
    if form.is_valid():
        with refusal_on_form(form):
            return redirect("plan", save_plan(form.cleaned_data["source"], request.user, plan).pk)
    return _render_editor(request, form, plan, request.path)


def _render_editor(request: MemberRequest, form: PlanForm, plan: Plan | None, action: str) -> HttpResponse:
    context = {
        "form": form,
        "plan": plan,
        "action": action,
        "tunnels": tunnels().values(),
        "keys": {
            "topology": get_args(plans.Topology),
            "traffic": list(builder.traffic_fields()),
            "settings": [each.name for each in builder.settings_fields()],
            "design": [each.name for each in builder.design_fields()],
        },
        "trial_fields": [each for each in builder.plan_fields() if each.description],
    }
    return render(request, "jobs/plan_form.html", context)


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
    plan = editable(get_object_or_404(Plan, pk=pk), request.user)
    return _builder(request, plan.to_bench(), plan, None)


@members_only
@require_POST
def plan_preview(request: MemberRequest) -> HttpResponse:
    return render(request, "jobs/builder/preview.html", _preview(Draft.posted(request.POST)))


def _builder(
    request: MemberRequest, opening: plans.Plan, plan: Plan | None, start: StartForm | None
) -> HttpResponse:
    """Adding or removing an item posts the whole form back."""
    draft = Draft.posted(request.POST) if request.method == "POST" else Draft.of_plan(opening)
    action = request.POST.get("action", "")
    focus = _change(draft, action, request.POST)
    context = _preview(draft)
    if action == "yaml":
        form = PlanForm(initial={"source": context["source"]})
        return _render_editor(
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
        "traffic_kinds": builder.traffic_fields(),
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
            del draft.sections[section][int(number) - 1 : int(number)]
            return section
    return ""


def _preview(draft: Draft) -> dict[str, Any]:
    """By way of the YAML, so that what is shown is what would be saved."""
    source = draft.to_yaml()
    try:
        content = read_document(plans.Plan, source, "The plan")
    except UserError as error:
        return {"source": source, "refusal": str(error)}
    two_valued = [name for name, levels in _levels(content).items() if len(levels) == 2]
    return {"source": source, "content": content, "possible_factors": two_valued}


def _levels(plan: plans.Plan) -> dict[str, list[Scalar]]:
    levels: dict[str, list[Scalar]] = defaultdict(list)
    for case in plan.cases:
        for name, value in case.factors.items():
            if value not in levels[name]:
                levels[name].append(value)
    return levels
