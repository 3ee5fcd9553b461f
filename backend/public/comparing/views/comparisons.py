from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.config.pages import refusal_on_form
from backend.config.tables import exported
from backend.public.comparing import charts
from backend.public.comparing.comparison import compare
from backend.public.comparing.jobs import JobsForm, Pair, job_confounders, pairs_of
from backend.public.comparing.query import read_question
from backend.public.comparing.tables import comparison_table, jobs_table

_TABS = {"tunnel": "Tunnels", "model": "Models", "firmware": "Firmware"}


@require_safe
def compare_page(request: HttpRequest) -> HttpResponse:
    question, problems = read_question(request.GET)
    comparison = compare(question)
    panels = charts.panels(comparison)
    if response := exported(request, comparison_table(comparison), *(each.table for each in panels)):
        return response
    has_history = question.vary == "firmware" and len(comparison.rows) > 1
    context = {
        "comparison": comparison,
        "problems": [*problems, *comparison.problems],
        "tabs": _TABS,
        "only": question.only,
        "bars": charts.bars(comparison),
        "history": charts.firmware_line(comparison) if has_history else None,
        "panels": panels,
    }
    return render(request, "public/comparing/compare.html", context)


@members_only
@require_safe
def compare_jobs(request: MemberRequest) -> HttpResponse:
    form = JobsForm(request.GET)
    form.offer_newest()
    baseline, job = form.cleaned_data.get("baseline"), form.cleaned_data.get("job")
    pairs: list[Pair] = []
    others = []
    if baseline and job:
        with refusal_on_form(form):
            pairs = pairs_of(baseline, job)
            others = job_confounders(pairs, baseline, job)
    if response := exported(request, jobs_table(pairs, [str(baseline), str(job)], others)):
        return response
    context = {"form": form, "baseline": baseline, "job": job, "pairs": pairs, "confounders": others}
    context["bars"] = charts.job_bars(pairs, str(baseline), str(job))
    return render(request, "public/comparing/jobs.html", context)
