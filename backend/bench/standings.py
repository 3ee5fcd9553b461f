"""One figure from many people's results, which no one of them can move by repeating themselves."""

import statistics
from collections.abc import Hashable, Iterable
from typing import NamedTuple


class Vote(NamedTuple):
    """One result's figure, with its own interval where it has one."""

    voter: Hashable
    value: float
    low: float | None = None
    high: float | None = None
    is_lower_bound: bool = False


class Standing(NamedTuple):
    median: float
    low: float | None
    high: float | None
    """With one voter, their own interval. With more, it also spans the middle of their votes."""
    lowest: float
    highest: float
    """The spread of the votes."""
    results: int
    voters: int
    is_lower_bound: bool

    def overlaps(self, other: "Standing") -> bool:
        def bounds(each: Standing) -> tuple[float, float]:
            return (each.median if each.low is None else each.low, each.high or each.median)

        (low, high), (other_low, other_high) = bounds(self), bounds(other)
        return low <= other_high and other_low <= high


def standing(results: Iterable[Vote]) -> Standing:
    """Each voter's results become one vote, their median. There must be at least one."""
    by_voter: dict[Hashable, list[Vote]] = {}
    for each in results:
        by_voter.setdefault(each.voter, []).append(each)
    votes = sorted(map(_middle, by_voter.values()), key=lambda each: each.value)
    middle = _middle(votes)
    low, high = middle.low, middle.high
    if len(votes) > 1:
        outside = _votes_outside_the_interval(len(votes))
        low = min(votes[outside].value, votes[outside].value if low is None else low)
        high = max(votes[-1 - outside].value, high or 0)
    count = sum(map(len, by_voter.values()))
    return Standing(
        middle.value, low, high, votes[0].value, votes[-1].value, count, len(votes), middle.is_lower_bound
    )


def _middle(votes: list[Vote]) -> Vote:
    """The median, with the interval and the bound of the one or two votes that make it."""
    ordered = sorted(votes, key=lambda each: (each.value, each.low or 0, each.high or 0, each.is_lower_bound))
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    lows, highs = [each.low for each in middle], [each.high for each in middle]
    return Vote(
        votes[0].voter,
        statistics.fmean(each.value for each in middle),
        None if None in lows else min(each or 0 for each in lows),
        None if None in highs else max(each or 0 for each in highs),
        any(each.is_lower_bound for each in middle),
    )


def _votes_outside_the_interval(count: int) -> int:
    """On each side of a median's 95% interval by ranks. Up to eight votes, none can be left outside."""
    return max(round(count / 2 - 0.98 * count**0.5 - 0.5), 0) if count > 8 else 0
