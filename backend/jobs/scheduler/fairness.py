"""Whose turn it is. It reads no database or clock.

Each job has a turn, which is a time, and the earliest goes first. Using equipment puts a member's next turn
on it after that use, while the turn of one who waits stays put. So nobody starves, and nobody goes twice
before a member who has not gone at all. Times are in seconds since 1970.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from operator import attrgetter
from typing import TypeVar

Member = int | None
"""A user's id. All jobs with no owner count as one member."""

DELAY_S = {"high": 0, "normal": 1800, "low": 3600}
COST = {"high": 0.5, "normal": 1.0, "low": 2.0}
HEAD_START_S = max(DELAY_S.values())


@dataclass(slots=True)
class Ticket:
    pk: int
    member: Member
    priority: str
    queued_at: float
    contested: tuple[str, ...]
    """The equipment for which it competes."""


TicketT = TypeVar("TicketT", bound=Ticket)


class Usage:
    """What each member has used lately."""

    def __init__(self) -> None:
        self.used_s: dict[Member, float] = defaultdict(float)
        self.started_at: dict[Member, float] = defaultdict(float)
        self.left_at: dict[Member, dict[str, float]] = defaultdict(dict)
        self.left_at_priority: dict[tuple[Member, str], dict[str, float]] = defaultdict(dict)

    def charge(
        self, member: Member, priority: str, equipment: Iterable[str], held_s: float, until: float
    ) -> None:
        self.used_s[member] += held_s
        for left_at in (self.left_at[member], self.left_at_priority[member, priority]):
            for each in equipment:
                if left_at.get(each, -inf) < until:
                    left_at[each] = until


def fair_order(tickets: Iterable[TicketT], usage: Usage) -> list[TicketT]:
    """The loops stand for max(), which would take three times as long on the thousands of tickets of a claim."""
    turns: list[float] = []
    own_turns: dict[tuple[Member, str], dict[str, float]] = defaultdict(dict)
    oldest_first = sorted(tickets, key=attrgetter("pk"))
    for ticket in oldest_first:
        member, priority = line = ticket.member, ticket.priority
        contested, since, left_at = ticket.contested, ticket.queued_at, -inf
        times = usage.left_at[member]
        for each in contested:
            if each in times and times[each] > left_at:
                left_at = times[each]
        if left_at < since:
            turn = since + DELAY_S[priority] - HEAD_START_S
        else:
            # Each priority has its own clock, or a member's high jobs would starve their low ones.
            times = usage.left_at_priority[line]
            for each in contested:
                if each in times and times[each] > since:
                    since = times[each]
            turn = max(left_at, since + DELAY_S[priority] + COST[priority] * usage.used_s[member])
        earlier = own_turns[line]
        for each in contested:
            if each in earlier and earlier[each] > turn:
                turn = earlier[each]
        for each in contested:
            earlier[each] = turn
        turns.append(turn)
    return [oldest_first[index] for index in sorted(range(len(turns)), key=turns.__getitem__)]
