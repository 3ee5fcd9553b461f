"""The subscriptions' clock, and the watch that finds upstream's new builds and keeps their images.

The watch waits on other servers, so it is a task of its own. It makes no request inside a transaction.
"""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache

import pglock
from django.conf import settings
from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.openwrt.answers import NotYet, Refused
from backend.bench.openwrt.builds import Pending
from backend.bench.openwrt.packages import packages_for
from backend.bench.openwrt.profiles import Router
from backend.bench.openwrt.versions import is_release
from backend.common.locks import Lock, exclusively
from backend.config.celery import WATCH, app
from backend.inventory.models import Image
from backend.inventory.services import images
from backend.regressions.detection.pipeline import advance
from backend.regressions.models import Build, Subscription
from backend.regressions.subscriptions import checks
from backend.regressions.subscriptions.nights import is_done_with, open_night, tend_nights
from workers.tasks import shutdown
from workers.upstream.asu import Asu
from workers.upstream.downloads import DownloadServer, Fetched, Offer

AFTER_A_REFUSAL = timedelta(days=1)
REPLACED = "Upstream replaced it before its image could be kept."
FAULT = "A fault in tunnelbench stopped the check. The traceback is in `logs/upkeep.log`."

logger = logging.getLogger(__name__)


def tend() -> None:
    if not Subscription.objects.exists():
        return
    with pglock.advisory(Lock.TENDING, timeout=0) as is_ours:
        if is_ours:
            # In this order, so that a night's own builds go before confirming and bisecting.
            tend_nights()
            advance()
    if checks.due().exists():
        app.send_task(WATCH, ignore_result=True)


def watch() -> None:
    """Check every subscription that is due, unless a watch is running already."""
    if not checks.due().exists():
        return
    with pglock.advisory(Lock.WATCH, timeout=0) as is_ours:
        if not is_ours:
            return
        server = DownloadServer(settings.DOWNLOAD_URL, settings.USIGN_KEYS)
        versions, find = cache(server.versions), cache(server.find)
        for pk in checks.due().values_list("pk", flat=True):
            # Read afresh, since an earlier download may have taken minutes.
            subscription = checks.due().filter(pk=pk).first()
            if subscription and not shutdown.is_requested():
                _Check(subscription, server, versions, find).run()


@dataclass
class _Check:
    subscription: Subscription
    server: DownloadServer
    versions: Callable[[str], list[str]]
    find: Callable[[str, Router], Offer]
    outcome: checks.Outcome = field(default_factory=checks.Outcome)

    def run(self) -> None:
        checks.begin(self.subscription)
        try:
            checks.require_servers(self.subscription.image_source)
            router = checks.router_of(self.subscription.testbed.router, self.subscription.profile)
            for channel in self.subscription.channels:
                self._check_channel(channel, router)
        except UserError as error:
            self.outcome.note(error)
        except Exception:
            logger.exception("Could not check %s.", self.subscription)
            self.outcome.note(UserError(FAULT))
        checks.finish(self.subscription, self.outcome)

    def _check_channel(self, channel: str, router: Router) -> None:
        try:
            versions = self.versions(channel)
        except UserError as error:
            self.outcome.note(error)
            return
        for version in versions:
            try:
                self._check_version(channel, version, router)
            except UserError as error:
                self.outcome.note(error, version)

    def _check_version(self, channel: str, version: str, router: Router) -> None:
        builds = self.subscription.builds.filter(version=version)
        builds.exclude(channel=channel).update(channel=channel)
        # A release never changes, so there is nothing to ask once it has an image.
        build = builds.last() if is_release(version) else None
        if build is None or self._lacks_image(build):
            offer = self.find(version, router)
            build = self._build(channel, version, offer.revision)
            if self._lacks_image(build):
                self._get_image(build, offer)
        if build.image_id:
            self.outcome.settled.add(version)

    def _build(self, channel: str, version: str, revision: str) -> Build:
        builds = self.subscription.builds
        build, is_new = builds.get_or_create(
            version=version, revision=revision, defaults={"channel": channel}
        )
        if is_new:
            earlier = builds.filter(version=version, image=None, refused_at=None).exclude(pk=build.pk)
            earlier.update(message=REPLACED, request_hash="")
        return build

    def _lacks_image(self, build: Build) -> bool:
        if build.image is None:
            return True
        # Fetching at once what the budget has just pushed out would only push out the next.
        night = None if build.image.is_kept else open_night(self.subscription)
        return night is not None and not is_done_with(build, night)

    def _get_image(self, build: Build, offer: Offer) -> None:
        if build.refused_at and timezone.now() < build.refused_at + AFTER_A_REFUSAL:
            raise Refused(f"{build}: {build.message}")
        if shutdown.is_requested():
            raise NotYet("tunnelbench was stopping.")
        try:
            got = self._kept_already(offer) or self._fetch(build, offer)
        except UserError as error:
            is_lasting = not isinstance(error, NotYet)
            _update(
                build, message=str(error), request_hash="", refused_at=timezone.now() if is_lasting else None
            )
            raise (Refused if is_lasting else NotYet)(f"{build}: {error}") from None
        if isinstance(got, Pending):
            self.outcome.is_building = True
            message = f"Attended Sysupgrade says: {got}."
            _update(build, message=message, request_hash=got.request_hash, refused_at=None)
            return
        if got.revision != build.revision:
            build = self._build(build.channel, build.version, got.revision)
        with exclusively(Lock.NIGHTS):
            # An operator may have chosen another profile during the download.
            if Subscription.objects.filter(
                pk=build.subscription_id, profile=self.subscription.profile
            ).exists():
                _update(build, image=got, message="", request_hash="", refused_at=None)
                self.outcome.settled.add(build.version)

    def _kept_already(self, offer: Offer) -> Image | None:
        if self.subscription.image_source != Subscription.ImageSource.OFFICIAL:
            return None
        same = Image.objects.filter(sha256=offer.sha256, revision=offer.revision, is_kept=True)
        return (same if self.subscription.allows_unsigned else same.exclude(signed_by="")).first()

    def _fetch(self, build: Build, offer: Offer) -> Image | Pending:
        to = images.incoming_folder() / "watch" / "image"
        try:
            if self.subscription.image_source == Subscription.ImageSource.OFFICIAL:
                got: Fetched | Pending = self.server.fetch(offer, to, self.subscription.allows_unsigned)
            else:
                packages = packages_for(self.subscription.bench_plan(), offer.version)
                got = Asu(settings.ASU_URL).build(offer, packages, build.request_hash or None, to)
            return got if isinstance(got, Pending) else images.keep(got.path, **got.image_fields)
        finally:
            shutil.rmtree(to.parent, ignore_errors=True)  # with whatever a killed watch left there


def _update(build: Build, **fields: object) -> None:
    Build.objects.filter(pk=build.pk).update(**fields)
