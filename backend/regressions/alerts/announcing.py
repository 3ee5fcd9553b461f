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
from backend.regressions.alerts.wording import VIRTUAL_NOTE, Story, address_of
from backend.regressions.models import Announcement, Follower, Regression

WHY = "You get this as an operator, the subscription's owner or a follower. Followers can stop at:"


@transaction.atomic
def announce(regression: Regression, event: str) -> None:
    """Call it once the regression and its findings are saved. It only writes rows, for `deliver_due`."""
    if not (shown := public_regressions().filter(pk=regression.pk).first()):
        return
    story = Story(shown)
    words = {"title": _title(story, event), "text": _text(story, event)}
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


def _title(story: Story, event: str) -> str:
    start = f"Fixed in {story.fixed_in}" if event == Announcement.Event.FIXED else story.kind.capitalize()
    return _printable(f"{start}: {story.change} on {story.model} {story.where}")


def _text(story: Story, event: str) -> str:
    regression = story.regression
    paragraphs = [
        [f"This is fixed in {story.fixed_in}." * (event == Announcement.Event.FIXED), story.sentence],
        [VIRTUAL_NOTE * regression.virtual],
        [f"- {line}" for line in story.standing_lines],
        [
            story.range_note,
            f"Upstream commits: {story.commits.url}" if story.commits else "",
            f"History, conditions and a bug report: {story.url}",
        ],
    ]
    return "\n\n".join("\n".join(map(_printable, filter(None, lines))) for lines in paragraphs if any(lines))


def _printable(text: str) -> str:
    """A line break could forge a line of the mail, and XML has no way to carry a control character."""
    return "".join(each if each.isprintable() else " " for each in text)
