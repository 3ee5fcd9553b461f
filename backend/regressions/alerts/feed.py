"""Announcements as an Atom feed."""

from datetime import datetime

from django.conf import settings
from django.contrib.syndication.views import Feed
from django.db.models import QuerySet
from django.utils.feedgenerator import Atom1Feed
from django.utils.html import linebreaks

from backend.regressions.alerts.queries import public_regressions
from backend.regressions.alerts.summaries import address_of
from backend.regressions.models import Announcement

LENGTH = 50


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
        return Announcement.objects.filter(regression__in=public_regressions())[:LENGTH]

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
