"""Plays nights against the real judge and queue. The figures are made up: nothing is flashed or measured."""

from backend.regressions.detection.pipeline import advance
from backend.regressions.models import Announcement, Run
from backend.regressions.subscriptions.nights import queue_run
from tests.support.regressions import end, finish, make_build, make_night, make_subscription

SLOW = {"wireguard": 110e6}


class Bench:
    """Answers each job with what its build is said to give: `finish`'s figures, or the fields of a failed job."""

    def __init__(self, plan=None):
        self.subscription = make_subscription(plan)
        self.truth, self.failures, self.strays, self.facts = {}, {}, {}, {}

    def build(self, figures=None, version="SNAPSHOT", **image_fields):
        build = make_build(self.subscription, version, **image_fields)
        self.truth[build] = figures
        return build

    def builds(self, count, figures=None):
        return [self.build(figures) for _ in range(count)]

    def night(self, build=None, *, jobs=60):
        """Measure the build, and then up to so many of the judge's jobs."""
        night = make_night(self.subscription)
        if build:
            self.answer(queue_run(night, build, "nightly"))
        self.work(jobs)
        return build

    def nights(self, count, figures=None):
        return [self.night(self.build(figures)) for _ in range(count)]

    def work(self, jobs=60):
        advance()
        for _ in range(jobs):
            if not (run := self.waiting):
                return
            self.answer(run)
            advance()

    def answer(self, run):
        if failure := self.failures.get(run.build):
            end(run, "failed", **failure)
        else:
            strays = self.strays.get(run.build)
            finish(run, strays.pop(0) if strays else self.truth[run.build], **self.facts)

    @property
    def runs(self):
        return Run.objects.filter(night__subscription=self.subscription)

    @property
    def waiting(self):
        waiting = list(self.runs.filter(job__state="queued"))
        assert len(waiting) <= 1
        return waiting[0] if waiting else None

    @property
    def regressions(self):
        return list(self.subscription.regressions.order_by("pk"))

    @property
    def regression(self):
        [only] = self.regressions
        return only

    @property
    def told(self):
        told = Announcement.objects.filter(regression__subscription=self.subscription)
        return list(told.order_by("pk").values_list("event", flat=True))

    def measured(self, purpose):
        return [run.build for run in self.runs.filter(purpose=purpose)]


def span(regression):
    return regression.state, regression.last_before, regression.first_after
