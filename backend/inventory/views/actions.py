from collections.abc import Callable
from typing import TypeVar

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from backend.accounts.access import MemberRequest, View, operators_only
from backend.common.pages import refusal_as_message
from backend.inventory.models import Device, Testbed

Subject = TypeVar("Subject", Device, Testbed)


def action(table: type[Subject], act: Callable[[Subject, MemberRequest], object], anchor: str = "") -> View:
    """The view of an operator's button. It leads back to the subject's page: to `anchor`, unless it was refused."""

    @operators_only
    @require_POST
    def view(request: MemberRequest, pk: int) -> HttpResponse:
        subject = get_object_or_404(table, pk=pk)
        with refusal_as_message(request):
            act(subject, request)
            return redirect(subject.get_absolute_url() + anchor)
        return redirect(subject)

    return view
