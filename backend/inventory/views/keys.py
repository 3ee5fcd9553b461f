from collections.abc import Callable

from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, View, operators_only
from backend.accounts.models import User
from backend.common.pages import refusal_as_message
from backend.inventory.models import Device, Errand, LabKey
from backend.inventory.services import keys


@operators_only
@require_safe
def key_page(request: MemberRequest) -> HttpResponse:
    current = keys.current_key()
    latest = Errand.objects.filter(kind=Errand.Kind.REKEY).defer("log")[:1]
    behind = (
        keys.outdated_devices().with_status().prefetch_related(Prefetch("errands", latest, to_attr="tries"))
    )
    context = {
        "current": current,
        "next": keys.next_key(),
        "behind": behind,
        "has_former": LabKey.objects.filter(state=LabKey.State.FORMER).exists(),
        "left_out": Device.objects.filter(state__in=[Device.State.NEW, Device.State.RETIRED]).exclude(
            pk__in=keys.outdated_devices()
        ),
    }
    return render(request, "inventory/keys.html", context)


def _action(act: Callable[[User], None]) -> View:
    @operators_only
    @require_POST
    def view(request: MemberRequest) -> HttpResponse:
        with refusal_as_message(request):
            act(request.user)
        return redirect("keys")

    return view


key_begin = _action(keys.begin_rotation)
key_abandon = _action(keys.abandon_rotation)
key_switch = _action(keys.switch_to_next_key)
key_retry = _action(keys.retry_rotation)
