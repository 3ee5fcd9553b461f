from typing import cast

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.views.decorators.http import require_POST

from backend.accounts.access import MemberRequest, operators_only
from backend.common.pages import refusal_as_message
from backend.health.checks import acts
from backend.health.checks.history import address_of
from backend.inventory.models import Device, Testbed


@operators_only
@require_POST
def check_now(request: MemberRequest, pk: int, table: type[Device] | type[Testbed]) -> HttpResponse:
    subject = cast("Device | Testbed", get_object_or_404(table, pk=pk))
    with refusal_as_message(request):
        acts.check_now(subject, request.user)
        return redirect(f"{address_of(subject)}#health")
    return redirect(address_of(subject))


@operators_only
@require_POST
def accept(request: MemberRequest, pk: int, table: type[Device] | type[Testbed]) -> HttpResponse:
    subject = cast("Device | Testbed", get_object_or_404(table, pk=pk))
    with refusal_as_message(request):
        acts.accept(subject, request.user)
        messages.success(request, "Accepted as normal. A quarantined device must still be released.")
    return redirect(address_of(subject))


urlpatterns = [
    path("devices/<int:pk>/inspect/", check_now, {"table": Device}, name="device_inspect"),
    path("devices/<int:pk>/accept-ports/", accept, {"table": Device}, name="device_accept_ports"),
    path("testbeds/<int:pk>/baseline/", check_now, {"table": Testbed}, name="testbed_baseline"),
    path("testbeds/<int:pk>/accept-baseline/", accept, {"table": Testbed}, name="testbed_accept_baseline"),
]
