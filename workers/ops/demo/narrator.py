"""Says in the terminal what the workers have done for a subscription. It only reads."""

from collections.abc import Iterator

from backend.bench.plans import tunnel_label
from backend.bench.units import format_rate
from backend.jobs.models import Flash, Job
from backend.regressions.alerts.summaries import RegressionSummary, address_of
from backend.regressions.models import Announcement, Regression, Run, Subscription
from backend.results.models import Result
from workers.ops.launcher.terminal import say

_PURPOSES: dict[str, str] = {
    Run.Purpose.NIGHTLY: "Measuring {}",
    Run.Purpose.CONFIRM: "Measuring {} again, to be sure",
    Run.Purpose.BISECT: "Bisecting: measuring {}",
}

# What it is about, so that it is said once, and the words.
_Lines = Iterator[tuple[object, str]]


class Narrator:
    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription
        self._told: set[object] = set()

    def tell_news(self) -> bool:
        """Whether there was any."""
        count = len(self._told)
        runs = self._subscription.runs.select_related("job", "build")
        # Read first, and told last: a job is queued together with the verdict that called for it.
        runs_so_far = list(runs)
        for lines in (self._builds(), self._verdicts(), *map(self._job, runs_so_far)):
            for subject, words in lines:
                if subject not in self._told:
                    self._told.add(subject)
                    say(f"  {words}")
        return len(self._told) > count

    def _builds(self) -> _Lines:
        for build in self._subscription.builds.select_related("image"):
            if build.image:
                yield build, f"Found {build}. Its signature and SHA-256 are good, and its image is kept."

    def _verdicts(self) -> _Lines:
        for each in self._subscription.regressions.select_related("last_before", "first_after", "fixed_in"):
            summary, words = RegressionSummary(each), ""
            if each.state == Regression.State.SUSPECTED:
                words = f"Suspected: {summary.change} between {summary.old} and {summary.new}. {summary.url}"
            elif each.state == Regression.State.NOT_REPRODUCED:
                words = f"Not reproduced, so nobody is told: {summary.change}."
            elif each.state == Regression.State.FIXED:
                words = f"Fixed in {summary.fixed_in}."
            elif each.is_bisected:
                words = f"Bisected: the change lies between {summary.old} and {summary.new}."
            elif each.state == Regression.State.CONFIRMED:
                words = f"Confirmed: {summary.findings[0]}."
            if words:
                yield (each, each.state, each.is_bisected), words
        for told in Announcement.objects.filter(regression__subscription=self._subscription).order_by("pk"):
            yield told, f'Announced: "{told.title}"'

    def _job(self, run: Run) -> _Lines:
        job = run.job
        if (job, "ended") in self._told:
            return
        yield job, f"{_PURPOSES[run.purpose].format(run.build)}. {address_of('job', job.pk)}"
        for flash in job.flashes.filter(state=Flash.State.BOOTED):
            yield flash, "  The router was flashed, and has rebooted."
        if job.state == Job.State.FINISHED:
            figures = [_figure(each.result) for each in job.job_results.select_related("result")]
            yield (job, "ended"), f"  {'; '.join(figures)}"
        elif not job.is_open:
            yield (job, "ended"), f"  {job.get_state_display()}. {job.message}"


def _figure(result: Result) -> str:
    name = tunnel_label(result.tunnel, result.options, result.settings)
    return f"{name} {result.status if result.throughput_bps is None else format_rate(result.throughput_bps)}"
