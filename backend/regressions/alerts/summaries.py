"""A regression in words, for pages, mail, the feed and the bug report. All of it is plain text."""

from dataclasses import dataclass
from functools import cached_property

from django.conf import settings
from django.urls import reverse

from backend.bench.openwrt.versions import CommitRange, commit_range, is_release
from backend.bench.plans import tunnel_label
from backend.bench.results.metrics import RTT, THROUGHPUT
from backend.public.compare.figures import signed
from backend.regressions.metrics import WATCHED, WORKS, noun
from backend.regressions.models import Finding, Regression
from backend.results.models import Result
from backend.results.naming import traffic

State = Regression.State
VIRTUAL_NOTE = (
    "The router was a virtual machine or a namespace. These figures say nothing about any hardware."
)


@dataclass(frozen=True)
class FindingSummary:
    """A finding, as people read it."""

    finding: Finding

    @property
    def result(self) -> Result:
        """The side that worked, which knows more about the case."""
        stopped = self.finding.metric == WORKS and not self.finding.after
        return self.finding.result_before if stopped else self.finding.result_after

    @property
    def measured_metric(self) -> str:
        """Whether a case works shows in its main figure."""
        if self.finding.metric != WORKS:
            return self.finding.metric
        return RTT.field if self.result.traffic == "ping" else THROUGHPUT.field

    @property
    def tunnel(self) -> str:
        return tunnel_label(self.result.tunnel, self.result.options, self.result.settings)

    @property
    def traffic(self) -> str:
        words = traffic(self.result)  # type: ignore[arg-type]
        return words if self.result.topology == "forwarding" else f"{words}, {self.result.topology}"

    @property
    def before(self) -> str:
        return figure_text(self.finding.metric, self.finding.before, self.finding.result_before)

    @property
    def after(self) -> str:
        return figure_text(self.finding.metric, self.finding.after, self.finding.result_after)

    @property
    def size(self) -> str:
        if self.finding.metric == WORKS:
            return "began to work" if self.finding.after else "stopped working"
        return "from zero" if self.finding.change_percent is None else signed(self.finding.change_percent)

    @property
    def interval(self) -> str:
        low, high = self.finding.change_low_percent, self.finding.change_high_percent
        return "" if low is None or high is None else f"{signed(low)} to {signed(high)}"

    @property
    def standing(self) -> str:
        return {True: "confirmed", False: "not reproduced", None: "unconfirmed"}[self.finding.is_confirmed]

    @property
    def change(self) -> str:
        """Such as "WireGuard throughput fell by 45%"."""
        finding = self.finding
        if finding.metric == WORKS:
            return f"{self.tunnel} {self.size}"
        name = self.tunnel.replace("No tunnel", "No-tunnel")
        verb = "rose" if finding.after > finding.before else "fell"
        size = "" if finding.change_percent is None else f" by {abs(finding.change_percent):,.0f}%"
        return f"{name} {noun(finding.metric)} {verb}{size}"

    def __str__(self) -> str:
        if self.finding.metric == WORKS:
            return f"{self.tunnel}; {self.traffic}: {self.size}"
        interval = f", 95% interval {self.interval}" if self.interval else ""
        figures = f"{noun(self.finding.metric)} from {self.before} to {self.after}"
        return f"{self.tunnel}; {self.traffic}: {figures} ({self.size}{interval})"


@dataclass(frozen=True)
class RegressionSummary:
    regression: Regression

    @cached_property
    def findings(self) -> list[FindingSummary]:
        """The weightiest first: what stands, then what broke, then speed, each by its size."""

        def weight(finding: Finding) -> tuple[bool, bool, bool, bool, float]:
            stands = bool(finding.is_confirmed), finding.is_confirmed is None
            size = abs(finding.change_percent or 0)
            return *stands, finding.metric == WORKS, WATCHED[finding.metric].is_capacity, size

        return [
            FindingSummary(each) for each in sorted(self.regression.findings.all(), key=weight, reverse=True)
        ]

    @property
    def standing_findings(self) -> list[FindingSummary]:
        return [each for each in self.findings if each.standing == self.findings[0].standing]

    @property
    def is_confirmed(self) -> bool:
        state = self.regression.state
        return state in (State.CONFIRMED, State.FIXED) or (
            state == State.ACCEPTED and self.regression.confirmed_at is not None
        )

    @property
    def kind(self) -> str:
        return "improvement" if self.regression.is_improvement else "regression"

    @property
    def model(self) -> str:
        name, label = str(self.regression.model), "virtual router"
        return f"{name} ({label})" if self.regression.virtual and label not in name.lower() else name

    @property
    def old(self) -> str:
        return self.regression.last_before.label

    @property
    def new(self) -> str:
        return self.regression.first_after.label

    @property
    def where(self) -> str:
        """One build is blamed only when no other can be the cause."""
        is_exact = self.regression.is_bisected and not self.regression.skipped.all()
        return f"in {self.new}" if is_exact else f"between {self.old} and {self.new}"

    @property
    def range_note(self) -> str:
        if skipped := ", ".join(each.label for each in self.regression.skipped.all()):
            return f"Builds that could not be judged: {skipped}."
        may_narrow = self.regression.state == State.CONFIRMED and not self.regression.is_bisected
        return "Bisecting has not ended, so the range may still narrow." * may_narrow

    @property
    def is_release(self) -> bool:
        return is_release(self.regression.first_after.version)

    @property
    def fixed_in(self) -> str:
        return self.regression.fixed_in.label if self.regression.fixed_in else ""

    @property
    def change(self) -> str:
        return self.findings[0].change if self.findings else "Something changed"

    @property
    def sentence(self) -> str:
        more = max(len(self.standing_findings) - 1, 0)
        rest = f", and {more} more figure{'s' * (more > 1)} changed" if more else ""
        doubt = "Not reproduced: " if self.regression.state == State.NOT_REPRODUCED else "Unconfirmed: "
        start = "" if self.is_confirmed else doubt
        return f"{start}{self.change} on {self.model} between {self.old} and {self.new}{rest}."

    @property
    def commits(self) -> CommitRange | None:
        """A virtual router's builds are made up, and so are their revisions."""
        old, new = self.regression.last_before, self.regression.first_after
        return None if self.regression.virtual else commit_range(old.revision, new.revision)

    @property
    def url(self) -> str:
        return address_of("regression", self.regression.pk)


def address_of(route: str, *arguments: object) -> str:
    return f"{settings.SITE_URL}{reverse(route, args=arguments)}"


def figure_text(metric: str, value: float, result: Result) -> str:
    return WATCHED[metric].format(value, WATCHED[metric].is_lower_bound(result))
