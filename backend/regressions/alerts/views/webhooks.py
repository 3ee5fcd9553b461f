"""The operators' page of webhooks and deliveries."""

from django import forms
from django.contrib import messages
from django.core.validators import URLValidator
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from backend.accounts import audit
from backend.accounts.access import MemberRequest, operators_only, refuse_resent_form
from backend.common.pages import page_of, posted, refusal_as_message, refusal_on_form
from backend.notifications.models import Delivery, Webhook
from backend.notifications.outbox import deliver_now
from backend.notifications.webhooks import payload, renew_secret


class _ReceiverAddress(URLValidator):
    """Django's own refuses a host with no dot, such as a container's name."""

    schemes = ["http", "https"]
    regex = rf"^https?://(?:[^\s@/]+@)?(?:{URLValidator.ipv6_re}|[\w.-]+)(?::[0-9]{{1,5}})?(?:[/?]\S*)?\Z"
    message = "Enter an address that starts with https:// or http://."


class WebhookForm(forms.ModelForm[Webhook]):
    url = forms.CharField(
        label="Address", max_length=2000, validators=[_ReceiverAddress()], help_text="Only operators see it."
    )

    class Meta:
        model = Webhook
        fields = ["name", "url"]


@operators_only
@never_cache
def webhooks(request: MemberRequest) -> HttpResponse:
    form = WebhookForm(posted(request))
    if form.is_valid():
        with refusal_on_form(form), transaction.atomic():
            secret = renew_secret(form.instance)
            audit.record(request.user, "added", form.instance, form.instance.name)
            return _page(request, WebhookForm(), form.instance, secret)
    return _page(request, form)


@operators_only
@never_cache
@require_POST
def webhook_secret(request: MemberRequest, pk: int) -> HttpResponse:
    webhook = get_object_or_404(Webhook, pk=pk)
    with refusal_as_message(request), transaction.atomic():
        secret = renew_secret(webhook)
        audit.record(request.user, "made a new secret", webhook, webhook.name)
        refuse_resent_form(request)
        return _page(request, WebhookForm(), webhook, secret)
    return redirect("webhooks")


@operators_only
@require_POST
def webhook_test(request: MemberRequest, pk: int) -> HttpResponse:
    webhook = get_object_or_404(Webhook, pk=pk)
    audit.record(request.user, "tested", webhook, webhook.name)
    delivery = deliver_now(Delivery(webhook=webhook, body=payload("test", timezone.now(), {})))
    if delivery.delivered_at:
        messages.success(request, f"{webhook} accepted the test.")
    elif delivery.problem:
        messages.error(request, f"The test of {webhook} failed. {delivery.problem}")
    else:
        messages.info(request, "A worker is sending the test. Its outcome will be among the deliveries.")
    return redirect("webhooks")


@operators_only
def webhook_delete(request: MemberRequest, pk: int) -> HttpResponse:
    webhook = get_object_or_404(Webhook, pk=pk)
    if request.method != "POST":
        note = "What has not reached it yet will not be sent."
        return render(request, "parts/delete.html", {"name": webhook, "note": note, "back": "../../"})
    with transaction.atomic():
        audit.record(request.user, "deleted", webhook, webhook.name)
        webhook.delete()
    messages.success(request, f"Deleted {webhook}.")
    return redirect("webhooks")


def _page(
    request: MemberRequest, form: WebhookForm, renewed: Webhook | None = None, secret: str = ""
) -> HttpResponse:
    context = {
        "form": form,
        "renewed": renewed,
        "secret": secret,
        "webhooks": Webhook.objects.all(),
        "page": page_of(request, Delivery.objects.select_related("user", "webhook").defer("body")),
    }
    return render(request, "regressions/alerts/webhooks.html", context)
