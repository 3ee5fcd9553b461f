"""The home page."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.accounts.access import is_member
from backend.common.pages import Fragment
from backend.inventory.models import Testbed, VirtualLabStatus
from backend.jobs.models import Job
from backend.public.leaderboard.views.home import visitors_context
from backend.public.studies.transcripts import studies
from backend.results.models import Result

RECENT_JOBS = 5
RECENT_RESULTS = 8


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    context = _activity(request) | visitors_context() | {"studies": studies().values()}
    # Without JavaScript this reloads the page, which would wipe what a visitor has typed into its forms.
    context["is_changing"] = context["is_polling"] and context["lab_comes_first"]
    return render(request, "home/home.html", context)


@require_safe
def activity(request: HttpRequest) -> HttpResponse:
    context = _activity(request)
    if context["is_polling"] and request.GET.get("seen") == context["activity"].digest:
        return HttpResponse(status=204)
    return render(request, "home/live.html", context)


def _activity(request: HttpRequest) -> dict[str, Any]:
    lab = VirtualLabStatus.objects.first()
    lab_is_starting = lab is not None and lab.state in (lab.State.BUILDING, lab.State.BOOTING)
    jobs = Job.objects.for_display()
    open_jobs = list(jobs.open().order_by("-state", "id")[:RECENT_JOBS])
    with_figures = Result.objects.usable()
    # The studies have their own section, and must not hide that the lab has measured nothing yet.
    with_figures = with_figures.exclude(origin=Result.Origin.PUBLISHED)
    context: dict[str, Any] = {
        "lab": lab,
        "lab_is_starting": lab_is_starting,
        "is_measuring": bool(open_jobs),
        "results": with_figures.select_related("model", "firmware")[:RECENT_RESULTS],
    }
    if is_member(request):
        # In a long queue, the oldest jobs are seldom one's own.
        own = jobs.open().filter(owner=request.user.pk).order_by("-state", "id")[:RECENT_JOBS]
        ended = jobs.exclude(state__in=Job.OPEN_STATES)[:RECENT_JOBS]
        context["jobs"] = list(dict.fromkeys([*open_jobs, *own, *ended]))
        context["has_testbed"] = Testbed.objects.exists()
    return {
        "activity": Fragment.render(request, "home/activity.html", context),
        "lab_comes_first": lab_is_starting or is_member(request),
        "is_polling": lab_is_starting or bool(open_jobs),
    }
