"""Says once that a regression was confirmed or fixed."""

from django.db import transaction
from django.db.models import Q
from django.urls import reverse

from backend.accounts.mail import notify
from backend.accounts.models import User
from backend.notifications.models import Delivery, Webhook
from backend.notifications.webhooks import payload
from backend.regressions.alerts.api import described
from backend.regressions.alerts.queries import public_regressions
from backend.regressions.alerts.summaries import VIRTUAL_NOTE, RegressionSummary, address_of
from backend.regressions.models import Announcement, Follower, Regression

WHY = "You get this as an operator, the subscription's owner or a follower. Followers can stop at:"


@transaction.atomic
def announce(regression: Regression, event: str) -> None:
    """Call it once the regression and its findings are saved. It only writes rows, for `deliver_due`."""
    if not (shown := public_regressions().filter(pk=regression.pk).first()):
        return
    summary = RegressionSummary(shown)
    words = {"title": _title(summary, event), "text": _text(summary, event)}
    told, is_new = Announcement.objects.get_or_create(
        regression=regression,
        event=event,
        defaults=words | {"data": described(shown).model_dump(mode="json")},
    )
    if not is_new:
        return
    concerned = Q(is_operator=True) | Q(pk=shown.subscription.owner_id)
    users = User.objects.filter(concerned | Q(pk__in=Follower.objects.values("user"))).order_by("id")
    page, footer = reverse("regression", args=[regression.pk]), f"{WHY}\n{address_of('regressions')}#follow"
    for user in users:
        notify(user, told.title, f"{told.text}\n\n{footer}", announces=page)
    body = payload(f"regression.{event}", told.made_at, told.data)
    for webhook in Webhook.objects.all():
        Delivery.objects.create(webhook=webhook, subject=told.title, body=body, announces=page)


def _title(summary: RegressionSummary, event: str) -> str:
    start = f"Fixed in {summary.fixed_in}" if event == Announcement.Event.FIXED else summary.kind.capitalize()
    return _printable(f"{start}: {summary.change} on {summary.model} {summary.where}")


def _text(summary: RegressionSummary, event: str) -> str:
    regression = summary.regression
    paragraphs = [
        [f"This is fixed in {summary.fixed_in}." * (event == Announcement.Event.FIXED), summary.sentence],
        [VIRTUAL_NOTE * regression.virtual],
        [f"- {line}" for line in summary.standing_lines],
        [
            summary.range_note,
            f"Upstream commits: {summary.commits.url}" if summary.commits else "",
            f"History, conditions and a bug report: {summary.url}",
        ],
    ]
    return "\n\n".join("\n".join(map(_printable, filter(None, lines))) for lines in paragraphs if any(lines))


def _printable(text: str) -> str:
    """A line break could forge a line of the mail, and XML has no way to carry a control character."""
    return "".join(each if each.isprintable() else " " for each in text)
