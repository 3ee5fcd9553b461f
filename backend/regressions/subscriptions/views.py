from collections.abc import Callable

from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from backend.accounts import audit
from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.accounts.mail import verified_addresses
from backend.common.locks import Lock, exclusively
from backend.common.pages import Fragment, View, button, page_of, posted, refusal_as_message, refusal_on_form
from backend.inventory.services.redaction import Redactor
from backend.regressions.detection.states import OPEN_STATES
from backend.regressions.models import Regression, Run, Subscription
from backend.regressions.subscriptions import nights, services
from backend.regressions.subscriptions.checks import unset_servers
from backend.regressions.subscriptions.forms import SubscriptionForm

RECENT = 20
WITH_TESTBED = Subscription.objects.select_related("testbed__router__model", "owner")


@members_only
@require_safe
def subscription_list(request: MemberRequest) -> HttpResponse:
    context = {
        "page": page_of(request, WITH_TESTBED.all()),
        "can_be_mailed": verified_addresses(request.user),
    }
    return render(request, "regressions/subscriptions/subscription_list.html", context)


@members_only
@require_safe
def subscription_detail(request: MemberRequest, pk: int) -> HttpResponse:
    subscription = get_object_or_404(WITH_TESTBED, pk=pk)
    runs = Run.objects.select_related("job", "build").defer("job__plan")
    context: dict[str, object] = {
        "subscription": subscription,
        "redactor": Redactor(request.user),
        "open_night": nights.open_night(subscription),
        "next_opening": nights.next_opening(subscription, timezone.now()),
        "builds": subscription.builds.select_related("image")
        .defer("image__packages")
        .order_by("-id")[:RECENT],
        "regressions": Regression.objects.public()
        .filter(subscription=subscription, state__in=OPEN_STATES)
        .prefetch_related(None)[:RECENT],
        "page": page_of(request, subscription.nights.prefetch_related(Prefetch("runs", runs))),
    }
    live = Fragment.render(request, "regressions/subscriptions/subscription_live.html", context)
    if request.headers.get("X-Shown") == live.digest:
        return HttpResponse(status=204)
    context |= {
        "live": live,
        "can_be_mailed": verified_addresses(request.user),
        "has_runs": subscription.runs.exists(),
        "trail": audit.trail(subscription)[:RECENT],
    }
    return render(request, "regressions/subscriptions/subscription_detail.html", context)


@operators_only
def edit_subscription(request: MemberRequest, pk: int | None = None) -> HttpResponse:
    with exclusively(Lock.NIGHTS):
        # The row is locked too, or saving it would undo what a check wrote meanwhile.
        rows = Subscription.objects.select_for_update(no_key=True)
        subscription = None if pk is None else get_object_or_404(rows, pk=pk)
        initial = None if subscription else {"testbed": request.GET.get("testbed")}
        form = SubscriptionForm(posted(request), instance=subscription, initial=initial)
        if form.is_valid():
            with refusal_on_form(form):
                save = services.edit if subscription else services.add
                return redirect("subscription", save(form, request.user).pk)
    context = {"form": form, "subscription": subscription, "unset": unset_servers()}
    return render(request, "regressions/subscriptions/subscription_form.html", context)


def _button(act: Callable[[Subscription, MemberRequest], object]) -> View:
    return button(lambda view: operators_only(exclusively(Lock.NIGHTS)(view)), Subscription, act)


@_button
def run_now(subscription: Subscription, request: MemberRequest) -> None:
    nights.run_now(subscription)
    audit.record(request.user, "opened a night", subscription)
    what = "Builds that have not been measured are" if subscription.channels else "The plan is"
    messages.success(request, f"A night is open. {what} queued in a moment.")


pause = _button(lambda row, by: services.set_active(row, False, by.user))
resume = _button(lambda row, by: services.set_active(row, True, by.user))
choose_profile = _button(lambda row, by: services.choose_profile(row, by.POST.get("profile", ""), by.user))


@operators_only
def delete_subscription(request: MemberRequest, pk: int) -> HttpResponse:
    if request.method != "POST":
        name = str(get_object_or_404(Subscription, pk=pk)).lower()
        return render(request, "parts/delete.html", {"name": name, "note": "The images that it found stay."})
    with refusal_as_message(request), exclusively(Lock.NIGHTS):
        services.delete(get_object_or_404(Subscription, pk=pk), request.user)
        messages.success(request, f"Deleted subscription {pk}.")
        return redirect("subscriptions")
    return redirect("subscription", pk)
