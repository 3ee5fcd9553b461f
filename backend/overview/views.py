import re

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.accounts.mail import acknowledge
from backend.accounts.second_factor import unguarded_operators
from backend.common.pages import Fragment
from backend.inventory.models import Device
from backend.overview.services import snapshot


@members_only
@require_safe
def lab(request: MemberRequest) -> HttpResponse:
    is_unguarded = unguarded_operators().filter(pk=request.user.pk).exists()
    return render(request, "overview/lab.html", {"board": _board(request), "is_unguarded": is_unguarded})


@members_only
@require_safe
def lab_live(request: MemberRequest) -> HttpResponse:
    board = _board(request)
    if request.GET.get("seen") == board.digest:
        return HttpResponse(status=204)
    return render(request, "overview/live.html", {"board": board})


@operators_only
@require_POST
def alerts_acknowledge(request: MemberRequest) -> HttpResponse:
    """By their ids, so that one which came after the page was drawn stays."""
    acknowledge(
        [int(each) for each in re.findall(r"\b[0-9]{1,18}\b", request.POST.get("ids", ""))], request.user
    )
    return redirect("lab")


@members_only
@require_safe
def device_badge(request: MemberRequest, pk: int) -> HttpResponse:
    device = Device.objects.with_status().defer("facts").filter(pk=pk).first()
    if device is None or request.GET.get("seen") == device.status:
        return HttpResponse(status=204)
    return render(request, "overview/device_badge.html", {"device": device})


def _board(request: MemberRequest) -> Fragment:
    lab = snapshot(for_operator=request.user.is_operator)
    return Fragment.render(request, "overview/board.html", {"lab": lab})
