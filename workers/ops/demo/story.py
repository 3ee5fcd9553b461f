"""Plays upstream with made-up snapshots, the operator and the clock. All else is the work of the site's own workers."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from allauth.account.models import EmailAddress
from django.db import Error as DatabaseError
from django.utils import timezone

from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.openwrt.versions import MAIN_SNAPSHOT
from backend.bench.plans import Plan
from backend.bench.units import format_rate
from backend.common.installation import paths
from backend.inventory.models import Testbed, VirtualLabStatus
from backend.jobs.firmware.pins import allow_flashing
from backend.jobs.models import Job
from backend.notifications.models import Delivery
from backend.regressions.alerts.summaries import address_of
from backend.regressions.models import Announcement, Channel, Regression, Subscription
from backend.regressions.subscriptions.nights import run_now
from workers.ops.demo.narrator import Narrator
from workers.ops.launcher.terminal import say
from workers.ops.launcher.up import Pause
from workers.virtual_lab.download_server import LocalDownloads
from workers.virtual_lab.firmware import make_image

PATIENCE_S = 600
PAUSES_BETWEEN_LOOKS = 4
OPERATORS_ADDRESS = "operator@localhost"
# Well within what an emulated guest can encrypt, so that the host's load hardly shows in the rates.
LINK_SPEED_BPS = 2_000_000
LIMIT_BPS = 1_000_000

PLAN = Plan.model_validate(
    {
        "name": "demo",
        "description": "WireGuard against no tunnel, as briefly as will do on a shaped link.",
        "topology": "endpoint",
        "tunnels": ["none", "wireguard"],
        "traffic": [{"kind": "tcp", "direction": "upload"}],
        "repeats": 3,
        "duration_s": 3,
        "warmup_s": 1,
    }
)


@dataclass(frozen=True)
class Snapshot:
    revision: str
    wireguard_version: str
    limit_bps: int | None = None

    @property
    def image(self) -> bytes:
        packages = {"kmod-wireguard": self.wireguard_version}
        return make_image(MAIN_SNAPSHOT, self.revision, limit_bps=self.limit_bps, packages=packages)

    def publish(self, downloads: LocalDownloads) -> None:
        downloads.publish(MAIN_SNAPSHOT, self.revision, self.image)


BASELINE = Snapshot("r101", "1.0-1")
UNCHANGED = Snapshot("r102", "1.0-1")
CULPRIT = Snapshot("r104", "1.1-1", LIMIT_BPS)
IN_ONE_DAY = (Snapshot("r103", "1.0-1"), CULPRIT, Snapshot("r105", "1.1-1", LIMIT_BPS))
FIX = Snapshot("r106", "1.1-2")


def skip_first_job() -> None:
    VirtualLabStatus.objects.create(pk=1, first_job_queued=True)


def play(downloads: LocalDownloads, pause: Pause) -> None:
    """Returns when the story is over, or has gone another way."""
    try:
        _Story(_subscribe(_wait_for_lab(pause)), downloads, pause).play()
    except (UserError, DatabaseError) as error:
        say(f"\nThe demo cannot go on. {error}")


def _wait_for_lab(pause: Pause) -> Testbed:
    """With no deadline: the image may have to be built, and the lab reports its own failures."""
    while True:
        pause()
        status = VirtualLabStatus.objects.get()
        if status.state == VirtualLabStatus.State.READY and status.testbed and status.testbed.router.probed:
            return status.testbed


def _subscribe(testbed: Testbed) -> Subscription:
    operator = User.objects.filter(is_operator=True).earliest("pk")
    EmailAddress.objects.get_or_create(
        user=operator, primary=True, defaults={"email": OPERATORS_ADDRESS, "verified": True}
    )
    allow_flashing(testbed.router, True, operator)
    # The story opens its nights by hand, so the window is as far off as can be.
    start = timezone.now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=2)
    return Subscription.objects.create(
        testbed=testbed,
        plan=PLAN.model_dump(mode="json"),
        owner=operator,
        window_start=start.time(),
        window_end=(start + timedelta(hours=1)).time(),
        channels=[Channel.MAIN_SNAPSHOT],
        image_source=Subscription.ImageSource.OFFICIAL,
    )


class _Story:
    def __init__(self, subscription: Subscription, downloads: LocalDownloads, pause: Pause) -> None:
        self._subscription = subscription
        self._downloads = downloads
        self._pause = pause
        self._narrator = Narrator(subscription)
        self._announced = Announcement.objects.filter(regression__subscription=subscription)

    def play(self) -> None:
        started_at = time.monotonic()
        say(
            f"\nThe virtual router is flashable, and subscribed to the snapshots at {self._downloads.url}.\n"
            f"Its link is shaped to {format_rate(LINK_SPEED_BPS)}. Each night lasts as long as its work.\n"
            f"Log in to follow it: {address_of('subscription', self._subscription.pk)}"
        )
        self._night("Night 1 of 5: the first build becomes the baseline.", BASELINE)

        self._night("Night 2 of 5: a build that changes nothing.", UNCHANGED)
        _expect(not self._announced.exists(), "An unchanged build was announced")
        say("  Nothing to announce.")

        self._night(
            "Night 3 of 5: three builds came in one day, and a night measures only the newest.\n"
            f"From {CULPRIT.revision} on, the router limits WireGuard to {format_rate(LIMIT_BPS)}. "
            "The lab has not been told.",
            *IN_ONE_DAY,
        )
        blamed = list(self._announced.values_list("regression__first_after__revision", flat=True))
        _expect(blamed == [CULPRIT.revision], f"{CULPRIT.revision} alone should have been blamed")
        regression = self._announced.get().regression

        self._night("Night 4 of 5: a build without the limit.", FIX)
        regression.refresh_from_db()
        say(f"  {regression.message}")

        self._night("Night 5 of 5: nothing new upstream.")
        regression.refresh_from_db()
        _expect(regression.state == Regression.State.FIXED, "The fix was not recognised")
        self._wait(lambda: not Delivery.objects.filter(attempts=0).exists(), "the announcements to be sent")
        say(
            f"\nThe story is over, after {(time.monotonic() - started_at) / 60:.0f} minutes.\n"
            f"  The regression and its bug report: {address_of('regression', regression.pk)}\n"
            f"  The builds and the nights:         {address_of('subscription', self._subscription.pk)}\n"
            f"  The feed:                          {address_of('regressions_feed')}\n"
            f"  The operator's mail:               {paths.mail_folder()}"
        )

    def _night(self, heading: str, *published: Snapshot) -> None:
        say(f"\n{heading}")
        for snapshot in published:
            # Each replaces the last, as upstream's snapshots do.
            snapshot.publish(self._downloads)
            kept = self._subscription.builds.filter(revision=snapshot.revision, image__isnull=False)
            self._wait(kept.exists, f"the watch to keep {snapshot.revision}")
        night = run_now(self._subscription)
        # A run is marked as judged in the transaction that queues the next.
        self._wait(lambda: set(night.runs.values_list("is_judged", flat=True)) == {True}, "the night's jobs")
        self._subscription.nights.filter(pk=night.pk).update(closes_at=timezone.now())
        _expect(not night.runs.exclude(job__state=Job.State.FINISHED).exists(), "A job did not finish")

    def _wait(self, is_over: Callable[[], bool], what: str) -> None:
        news_at = time.monotonic()
        while True:
            was_over = is_over()
            if self._narrator.tell_news():
                news_at = time.monotonic()
            if was_over:
                return
            page = address_of("subscription", self._subscription.pk)
            if time.monotonic() - news_at > PATIENCE_S:
                raise UserError(f"It waited {PATIENCE_S // 60} minutes for {what}. See {page}")
            for _ in range(PAUSES_BETWEEN_LOOKS):
                self._pause()


def _expect(is_so: bool, otherwise: str) -> None:
    if not is_so:
        raise UserError(f"{otherwise}. The figures are real, so other work on this machine can upset them.")
