"""Says once that a regression was confirmed or fixed: by mail, by webhook and in the Atom feed."""

from datetime import datetime

from django.conf import settings
from django.contrib.syndication.views import Feed
from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils.feedgenerator import Atom1Feed
from django.utils.html import linebreaks

from backend.accounts.mail import notify
from backend.accounts.models import User
from backend.bench.messages import printable
from backend.notifications.models import Delivery, Webhook
from backend.notifications.webhooks import payload
from backend.regressions.alerts.api import described
from backend.regressions.alerts.summaries import VIRTUAL_NOTE, RegressionSummary, address_of
from backend.regressions.models import Announcement, Follower, Regression

WHY = "You get this as an operator, the subscription's owner or a follower. Followers can stop at:"
FEED_LENGTH = 50


@transaction.atomic
def announce(regression: Regression, event: str) -> None:
    """Call it once the regression and its findings are saved. It only writes rows, for `deliver_due`."""
    if not (shown := Regression.objects.public().filter(pk=regression.pk).first()):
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
    return printable(f"{start}: {summary.change} on {summary.model} {summary.where}")


def _text(summary: RegressionSummary, event: str) -> str:
    regression = summary.regression
    paragraphs = [
        [f"This is fixed in {summary.fixed_in}." * (event == Announcement.Event.FIXED), summary.sentence],
        [VIRTUAL_NOTE * regression.virtual],
        [f"- {line}" for line in summary.standing_findings],
        [
            summary.range_note,
            f"Upstream commits: {summary.commits.url}" if summary.commits else "",
            f"History, conditions and a bug report: {summary.url}",
        ],
    ]
    return "\n\n".join("\n".join(map(printable, filter(None, lines))) for lines in paragraphs if any(lines))


class Announcements(Feed[Announcement, None]):
    feed_type = Atom1Feed
    subtitle = "Confirmed changes in the speed of OpenWrt's tunnels, and their fixes"

    def title(self) -> str:
        return f"Regressions found by {settings.LAB_NAME}"

    def author_name(self) -> str:
        return str(settings.LAB_NAME)

    def link(self) -> str:
        return address_of("regressions")

    def feed_url(self) -> str:
        return address_of("regressions_feed")

    def items(self) -> QuerySet[Announcement]:
        return Announcement.objects.filter(regression__in=Regression.objects.public())[:FEED_LENGTH]

    def item_title(self, item: Announcement) -> str:
        """Not escaped, since an Atom title is text."""
        return item.title

    def item_description(self, item: Announcement) -> str:
        """Escaped, since a reader takes the summary for HTML."""
        return linebreaks(item.text, autoescape=True)

    def item_link(self, item: Announcement) -> str:
        return address_of("regression", item.regression_id)

    def item_guid(self, item: Announcement) -> str:
        return item.public_id.urn

    def item_pubdate(self, item: Announcement) -> datetime:
        return item.made_at

    item_updateddate = item_pubdate

    def item_categories(self, item: Announcement) -> list[str]:
        return [item.event, "virtual" if item.data["virtual"] else "hardware"]
