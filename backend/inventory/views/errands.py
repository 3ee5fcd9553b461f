from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, operators_only
from backend.common.pages import refusal_as_message
from backend.inventory.errands import ask_for
from backend.inventory.models import Errand


@operators_only
@require_safe
def errand_progress(request: MemberRequest, pk: int) -> HttpResponse:
    errand = Errand.objects.filter(pk=pk).first()
    if errand is None or not errand.is_open:
        # What it found changes the whole page.
        return HttpResponse(headers={"HX-Refresh": "true"})
    return render(request, "inventory/errand_progress.html", {"errand": errand})


@operators_only
@require_POST
def errand_retry(request: MemberRequest, pk: int) -> HttpResponse:
    errand = get_object_or_404(Errand, pk=pk)
    with refusal_as_message(request):
        ask_for(errand.kind, errand.subject, request.user, errand.request)
    return (
        redirect("device", errand.device_id) if errand.device_id else redirect("testbed", errand.testbed_id)
    )
