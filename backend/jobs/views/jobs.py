from collections.abc import Callable, Iterator
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.common.pages import Fragment, View, button, page_of, refusal_as_message
from backend.common.tables import exported
from backend.inventory.services.redaction import Redactor
from backend.jobs import services
from backend.jobs.analysis.effects import effects_table, job_effects
from backend.jobs.analysis.export import job_report, job_rows, results_table
from backend.jobs.analysis.figures import job_figures
from backend.jobs.forms import JobFilterForm
from backend.jobs.models import Job, LogLine
from backend.jobs.placement import open_model
from backend.jobs.quotas import standing
from backend.jobs.scheduler.forecast import LazyForecast
from backend.jobs.scheduler.preemption import pause_of

LOG_LINES_AT_ONCE = 1000
# A job that is not next in line changes slowly, and each look at it takes a forecast of the whole queue.
FAR_BACK_POLL_S = 5
JOBS = Job.objects.for_display()


@members_only
@require_safe
def job_list(request: MemberRequest) -> HttpResponse:
    form = JobFilterForm(request.GET)
    jobs = JOBS.all() if form.is_valid() else JOBS.none()
    state, testbed, mine = map(form.cleaned_data.get, ("state", "testbed", "mine"))
    jobs = jobs.matching(state=state, testbed=testbed, owner=request.user if mine else None)
    context = {"form": form, "page": page_of(request, jobs), "standing": standing(request.user)}
    return render(request, "jobs/job_list.html", context)


@members_only
def jobs_cancel_waiting(request: MemberRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "jobs/cancel_waiting.html", {"standing": standing(request.user)})
    count = services.cancel_waiting(request.user)
    messages.success(request, f"Cancelled {count} waiting job{pluralize(count)}.")
    return redirect("jobs")


@members_only
@require_safe
def job_detail(request: MemberRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(JOBS, pk=pk)
    if request.GET.get("format"):
        rows = job_rows(job)
        effects = effects_table(job_effects(job, job.bench_plan(), rows))
        if response := exported(request, results_table(job, rows), effects):
            return response
    lines = list(job.log.order_by("-id")[:LOG_LINES_AT_ONCE])[::-1]
    context = _job_context(request, job, lines) | {"is_changing": job.is_open}
    return render(request, "jobs/job_detail.html", context)


@members_only
@require_safe
def job_live(request: MemberRequest, pk: int) -> HttpResponse:
    """What has changed since the page last asked."""
    # The job is read first: had it ended by then, the figures and lines read after it are complete.
    job = get_object_or_404(JOBS, pk=pk)
    try:
        after = int(request.GET.get("after", "0"))
    except ValueError:
        after = 0
    lines = list(job.log.filter(pk__gt=after)[:LOG_LINES_AT_ONCE])
    context = _job_context(request, job, lines, after)
    context["is_changing"] = job.is_open or context["log_is_cut"]
    return render(request, "jobs/job_live.html", context)


def _button(act: Callable[[Job, MemberRequest], None]) -> View:
    return button(members_only, Job, lambda job, by: act(services.managed(job, by.user), by))


job_cancel = _button(lambda job, by: services.cancel_job(job, by.user))
job_priority = _button(lambda job, by: services.change_priority(job, by.POST.get("priority", ""), by.user))
job_notify = _button(lambda job, by: services.change_notify(job, by.POST.get("notify") == "on", by.user))


@members_only
@require_POST
def job_again(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        return redirect("job", services.run_again(get_object_or_404(Job, pk=pk), request.user).pk)
    return redirect("job", pk)


@members_only
@require_safe
def job_download(request: MemberRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    return HttpResponse(
        job_report(job).model_dump_json(indent=2),
        content_type="application/json",
        headers={"Content-Disposition": f'attachment; filename="tunnelbench-job-{job.pk}.json"'},
    )


@members_only
@require_safe
def job_log(request: MemberRequest, pk: int) -> StreamingHttpResponse:
    job = get_object_or_404(Job, pk=pk)
    if job.log_removed_at:
        text = iter([f"Retention removed this log on {job.log_removed_at:%Y-%m-%d}.\n"])
    else:
        text = _as_text(job.log.iterator(), Redactor(request.user))
    return StreamingHttpResponse(text, content_type="text/plain; charset=utf-8")


def _as_text(lines: Iterator[LogLine], redactor: Redactor) -> Iterator[str]:
    for line in lines:
        mark = {"command": "$ ", "error": "error: "}.get(line.kind, "")
        output = "".join(f"    {each}\n" for each in redactor.apply(line.output).splitlines())
        yield f"{line.at:%H:%M:%S} {line.place:6} {mark}{redactor.apply(line.text)}\n{output}"


def _job_context(request: MemberRequest, job: Job, lines: list[LogLine], after: int = 0) -> dict[str, Any]:
    plan = job.bench_plan()
    figures = job_figures(job, plan)
    expected = LazyForecast().of(job)
    buttons = (job.state, job.attempt, job.priority, job.notify, job.cancel_requested, figures["has_results"])
    context = {
        "job": job,
        "lines": lines,
        "log_is_cut": len(lines) == LOG_LINES_AT_ONCE,
        "last_line": lines[-1].pk if lines else after,
        "redactor": Redactor(request.user),
        "expected": expected,
        "pause": pause_of(job),
        "poll_s": FAR_BACK_POLL_S if expected and expected.position > 1 else 1,
        "open_model": open_model(job),
        "plan": plan,
        "figures": Fragment.render(request, "jobs/job_figures.html", figures),
        **{name: figures[name] for name in ("chart_titles", "case", "has_results", "outcomes")},
        # The buttons hold a CSRF token that differs each time, so their text cannot tell a change.
        "actions_digest": "-".join(map(str, buttons)),
        "may_cancel": services.may_manage(job, request.user),
        "other_priorities": services.other_priorities(job, request.user),
        "may_ask_for_mail": job.is_open and job.owner_id == request.user.pk,
        "trial_total": (job.trials_done or 0) + (job.trials_left or 0),
    }
    if job.left_s:
        context["done_s"] = max(job.estimate_s - job.left_s, 0)
    if job.image_id:
        context["flash"] = job.flashes.first()
        others = Job.objects.filter(Q(baseline=job) | Q(rivals=job)).select_related("image")
        context["comparisons"] = [
            (other, job, other) if other.pk == job.baseline_id else (job, other, other) for other in others
        ]
    if job.expected_end_at:
        context["left_s"] = max((job.expected_end_at - timezone.now()).total_seconds(), 0)
    return context
