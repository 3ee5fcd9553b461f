from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, members_only
from backend.config.pages import Fragment
from backend.overview.snapshot import snapshot


@members_only
@require_safe
def lab(request: MemberRequest) -> HttpResponse:
    return render(request, "overview/lab.html", {"board": _board(request)})


@members_only
@require_safe
def lab_live(request: MemberRequest) -> HttpResponse:
    board = _board(request)
    if request.GET.get("seen") == board.digest:
        return HttpResponse(status=204)
    return render(request, "overview/live.html", {"board": board})


def _board(request: MemberRequest) -> Fragment:
    return Fragment.render(request, "overview/board.html", {"lab": snapshot()})
