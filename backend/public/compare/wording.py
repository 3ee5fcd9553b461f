"""A difference, as people read it."""

from dataclasses import dataclass

from backend.bench.analysis.differences import Difference, difference
from backend.public.compare.figures import LATENCY, Figure, Metric


@dataclass(frozen=True)
class Change:
    metric: Metric
    difference: Difference

    @property
    def text(self) -> str:
        bounds = {"exact": "", "at-least": " or higher", "at-most": " or lower"}
        bound = bounds.get(self.difference.bound)
        return "cannot be told" if bound is None else signed(self.difference.percent) + bound

    @property
    def uncertainty(self) -> str:
        _, low, high, bound = self.difference
        if bound == "open":
            return "both are lower bounds"
        if low is None or high is None:
            return "no interval"
        return f"{signed(low)} to {signed(high)}" + ", may be chance" * (low <= 0 <= high)

    @property
    def tone(self) -> str:
        verdict = self.difference.verdict
        if verdict not in ("higher", "lower"):
            return ""
        return "better" if verdict == self.metric.definition.better else "worse"

    @property
    def _comparative(self) -> str:
        is_more = self.difference.percent > 0
        if self.metric.definition.is_capacity:
            return "faster" if is_more else "slower"
        return f"{'more' if is_more else 'less'} {'delay' if self.metric is LATENCY else self.metric.title.lower()}"

    def sentence(self, baseline: str) -> str:
        percent, _, _, bound = self.difference
        amount = f"{signed(abs(percent))[1:]} {self._comparative}"
        match self.difference.verdict:
            case "limited":
                which = {"open": "both figures are", "at-least": "this figure is"}.get(
                    bound, "that figure is"
                )
                return f"Cannot be told from {baseline}: {which} only what the test allowed, not the router."
            case "unclear":
                return f"No clear change from {baseline}: {signed(percent)} ({self.uncertainty})."
            case "no-interval" if not percent:
                return f"The same figure as {baseline}, but with no interval a change could hide."
            case "no-interval":
                return f"Measured {amount} than {baseline}, but with no interval that may be chance."
        return f"{'At least ' * (bound != 'exact')}{amount} than {baseline} ({self.uncertainty})."


def change_of(figure: Figure, baseline: Figure) -> Change | None:
    found = difference(figure.standing, baseline.standing)
    return Change(figure.metric, found) if found else None


def signed(percent: float) -> str:
    return f"{percent:+,.{0 if abs(percent) >= 1000 else 1}f}%".replace("-", "\N{MINUS SIGN}")
