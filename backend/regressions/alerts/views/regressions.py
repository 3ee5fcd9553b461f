"""The public pages of regressions, and what accounts and operators do on them."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, contributors_only, operators_only
from backend.accounts.mail import verified_addresses
from backend.accounts.models import User
from backend.common.pages import button, page_of, refusal_on_form
from backend.common.tables import exported
from backend.inventory.models import HardwareModel
from backend.regressions.alerts.bug_report import bug_report
from backend.regressions.alerts.evidence import baseline_sentence, checking_runs, differences, history_panel
from backend.regressions.alerts.summaries import RegressionSummary
from backend.regressions.detection import states
from backend.regressions.models import Follower, Regression


class RegressionFilter(forms.Form):
    state = forms.ChoiceField(choices=[("", "Any"), *Regression.State.choices], required=False)
    model = forms.ModelChoiceField(HardwareModel.objects.shown(), required=False)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET)
        # Any model's page links here, but only those with a regression are worth offering.
        offered = set(HardwareModel.objects.filter(regressions__in=Regression.objects.public()))
        if self.is_valid() and self.cleaned_data["model"]:
            offered.add(self.cleaned_data["model"])
        self.fields["model"].widget.choices = [
            ("", "Any"),
            *((each.pk, f"{each}" + " (virtual)" * each.virtual) for each in sorted(offered, key=str)),
        ]


class AcceptForm(forms.Form):
    reason = forms.CharField(max_length=500, help_text="It is shown on this page, to anyone.")


@require_safe
def regression_list(request: HttpRequest) -> HttpResponse:
    form = RegressionFilter(request)
    rows = Regression.objects.public().filter(
        **{name: value for name, value in form.cleaned_data.items() if value}
    )
    page = page_of(request, rows.order_by("virtual", "-id") if form.is_valid() else rows.none())
    user = request.user if isinstance(request.user, User) else None
    context = {
        "form": form,
        "page": page,
        "summaries": [RegressionSummary(each) for each in page],
        "is_following": user and Follower.objects.filter(user=user).exists(),
        "can_be_mailed": bool(verified_addresses(user)),
    }
    return render(request, "regressions/alerts/list.html", context)


@require_safe
def regression_detail(request: HttpRequest, pk: int) -> HttpResponse:
    return _page(request, pk, AcceptForm())


@operators_only
@require_POST
def regression_accept(request: MemberRequest, pk: int) -> HttpResponse:
    regression, form = get_object_or_404(Regression, pk=pk), AcceptForm(request.POST)
    if form.is_valid():
        with refusal_on_form(form):
            states.accept(regression, request.user, form.cleaned_data["reason"])
            messages.success(request, "Accepted as the new baseline.")
            return redirect("regression", pk)
    return _page(request, pk, form)


_RETRIED = "It will be measured again in the subscription's window."
regression_retry = button(
    operators_only, Regression, lambda row, by: states.retry(row, by.user), done=_RETRIED
)


@contributors_only
@require_POST
def regressions_follow(request: MemberRequest) -> HttpResponse:
    if request.POST.get("follow") == "yes":
        Follower.objects.get_or_create(user=request.user)
        messages.success(request, "You now follow regressions.")
    else:
        Follower.objects.filter(user=request.user).delete()
        messages.success(request, "You no longer follow regressions.")
    return redirect("regressions")


def _page(request: HttpRequest, pk: int, form: AcceptForm) -> HttpResponse:
    summary = RegressionSummary(get_object_or_404(Regression.objects.public(), pk=pk))
    lines = summary.findings
    charted = next((each for each in lines if str(each.finding.pk) == request.GET.get("finding")), lines[0])
    history = history_panel(summary, charted)
    if response := exported(request, history.table):
        return response
    baseline = baseline_sentence(summary)
    others = differences(lines[0].finding.result_before, lines[0].finding.result_after)
    is_bug = summary.is_confirmed and not summary.regression.is_improvement
    context = {
        "form": form,
        "summary": summary,
        "regression": summary.regression,
        "charted": charted,
        "history": history,
        "baseline": baseline,
        "others": others,
        "runs": checking_runs(summary),
        "may_accept": states.may_accept(summary.regression),
        "may_retry": states.may_retry(summary.regression),
        "report": is_bug and bug_report(summary, baseline, others),
    }
    return render(request, "regressions/alerts/detail.html", context)
