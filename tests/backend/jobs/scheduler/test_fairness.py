"""The policy alone, on one testbed whose jobs follow each other without a pause."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.jobs.scheduler.fairness import COST, DELAY_S, Ticket, Usage, fair_order

HOUR = 3600
priorities = st.sampled_from(list(COST))
lengths = st.integers(60, 1800)
quickly = settings(max_examples=40)


class Lab:
    def __init__(self):
        self.now = 1e9
        self.usage = Usage()
        self.waiting = []
        self._ids = count()

    def queue(self, member, priority, contested=("server",)):
        self.waiting.append(Ticket(next(self._ids), member, priority, self.now, contested))
        self.now += 0.001
        return self.waiting[-1]

    def use(self, member, priority, held_s, contested=("server",)):
        self.now += held_s
        self.usage.charge(member, priority, contested, held_s, self.now)
        self.now += 0.001

    def run_next(self, held_s_of):
        ticket = fair_order(self.waiting, self.usage)[0]
        self.waiting.remove(ticket)
        self.use(ticket.member, ticket.priority, held_s_of(ticket), ticket.contested)
        return ticket


@quickly
@given(
    many=st.lists(st.tuples(priorities, st.sampled_from("abc")), min_size=5, max_size=100),
    priority=priorities,
    past=st.lists(st.tuples(st.sampled_from([1, 2]), priorities, st.integers(1, 20 * HOUR)), max_size=3),
    ran_before=st.integers(0, 3),
    held_s=lengths,
)
def test_a_single_job_follows_at_most_one_of_many(many, priority, past, ran_before, held_s):
    lab = Lab()
    for turn in past:
        lab.use(*turn)
    for each, switch in many:
        lab.queue(1, each, ("server", switch))
    for _ in range(ran_before):
        lab.run_next(lambda _: held_s)
    single = lab.queue(2, priority)
    assert single in [lab.run_next(lambda _: held_s) for _ in range(2)]


@quickly
@given(
    rivals=st.lists(st.tuples(st.integers(1, 4), priorities), min_size=1, max_size=6),
    priority=priorities,
    used_s=st.integers(0, 4 * HOUR),
    held_s=st.integers(600, 1800),
)
def test_no_endless_stream_starves_a_job(rivals, priority, used_s, held_s):
    """The rivals queue a new job as each ends, which is the best that they can do."""
    lab = Lab()
    victim = lab.queue(1, priority)
    lab.use(1, priority, used_s)
    due = lab.now + DELAY_S[priority] + COST[priority] * used_s
    streams = [(member + 1, each) for member, each in rivals]
    for stream in streams:
        lab.queue(*stream)
    while (ticket := lab.run_next(lambda _: held_s)) is not victim:
        assert lab.now < due + HOUR + (len(streams) + 1) * held_s
        lab.queue(ticket.member, ticket.priority)


@quickly
@given(st.lists(st.tuples(priorities, lengths), min_size=2, max_size=4))
def test_time_is_shared_by_priority_whatever_the_jobs_lengths(members):
    lab, used_s = Lab(), Counter()
    for member, (priority, _) in enumerate(members):
        lab.queue(member, priority)
    start = lab.now
    while lab.now < start + 200 * HOUR:
        ticket = lab.run_next(lambda ticket: members[ticket.member][1])
        used_s[ticket.member] += members[ticket.member][1]
        lab.queue(ticket.member, ticket.priority).queued_at = ticket.queued_at
    weights = [1 / COST[priority] for priority, _ in members]
    shares = [used_s[member] / used_s.total() for member in range(len(members))]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.03)


@quickly
@given(st.lists(st.tuples(st.integers(1, 3), priorities, st.sampled_from("ab")), max_size=30), lengths)
def test_a_members_jobs_keep_their_order_within_a_priority(jobs, held_s):
    lab = Lab()
    for member, priority, switch in jobs:
        lab.queue(member, priority, ("server", switch))
    last = {}
    while lab.waiting:
        ticket = lab.run_next(lambda _: held_s)
        assert ticket.pk > last.get((ticket.member, ticket.priority), -1)
        last[ticket.member, ticket.priority] = ticket.pk
