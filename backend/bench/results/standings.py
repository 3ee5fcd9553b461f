"""One figure from many people's results, which no one of them can move by repeating themselves."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from backend.bench.grouping import grouped

AGREEMENT_SHARE = 0.2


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
    """Of one result, its own interval. Of more, it also spans the middle of the votes."""
    lowest: float
    highest: float
    """The spread of the votes, or of a lone voter's results."""
    results: int
    voters: int
    is_lower_bound: bool

    @property
    def bounds(self) -> tuple[float, float]:
        """The interval, which is the median alone where none is known."""
        return (
            self.median if self.low is None else self.low,
            self.median if self.high is None else self.high,
        )

    def overlaps(self, other: "Standing") -> bool:
        (low, high), (other_low, other_high) = self.bounds, other.bounds
        return low <= other_high and other_low <= high


def standing(results: Iterable[Vote]) -> Standing:
    """Each voter's results become one vote, their median. There must be at least one."""
    by_voter = grouped(results, attrgetter("voter"))
    # A lone voter has nobody to outweigh, and results of theirs that disagree must not look precise.
    votes = [*map(_middle, by_voter.values())] if len(by_voter) > 1 else next(iter(by_voter.values()))
    votes.sort(key=lambda each: each.value)
    middle = _middle(votes)
    low, high = middle.low, middle.high
    if len(votes) > 1:
        outside = _votes_outside_the_interval(len(votes))
        low = min(votes[outside].value, votes[outside].value if low is None else low)
        high = max(votes[-1 - outside].value, high or 0)
        if low == high and middle.low is None:
            low = high = None  # a figure that is only repeated has not become exact
    count = sum(map(len, by_voter.values()))
    return Standing(
        middle.value, low, high, votes[0].value, votes[-1].value, count, len(by_voter), middle.is_lower_bound
    )


def are_near(one: float, other: float) -> bool:
    return abs(one - other) <= AGREEMENT_SHARE * (one + other) / 2


def agree(results: Iterable[Vote]) -> bool:
    """Whether there are several voters, and the votes of most are near each other."""
    values = sorted(_middle(own).value for own in grouped(results, attrgetter("voter")).values())
    return len(values) > 1 and any(map(are_near, values, values[len(values) // 2 :]))


def _middle(votes: list[Vote]) -> Vote:
    """Of two in the middle, the lower: their midpoint would be a figure that nobody measured."""
    if len(votes) == 1:
        return votes[0]
    ordered = sorted(votes, key=lambda each: (each.value, each.low or 0, each.high or 0, each.is_lower_bound))
    return ordered[(len(ordered) - 1) // 2]


@lru_cache(maxsize=1024)
def _votes_outside_the_interval(count: int) -> int:
    """On each side of a median's 95% interval by ranks. Up to eight votes, none can be left outside."""
    # Of the 2**count ways for votes to fall around the true median, each tail may hold one in forty.
    allowed, outside, ways, tail = 2**count // 40, 0, count, 1 + count
    while tail <= allowed:
        outside += 1
        ways = ways * (count - outside) // (outside + 1)
        tail += ways
    return outside
