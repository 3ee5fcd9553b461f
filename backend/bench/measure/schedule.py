"""Which trial comes next, and how long the rest will take.

Cases take turns in random order, so that a drift such as a warming router spreads over all of them and shows
in their intervals, instead of passing for a difference between them.
"""

import random
import statistics
from collections.abc import Mapping

from backend.bench.grouping import grouped
from backend.bench.measure.progress import Progress
from backend.bench.measure.summary import trials_left
from backend.bench.plans import Case, Plan
from backend.bench.plans.plan import TRIAL_OVERHEAD_S, TUNNEL_SETUP_S
from backend.bench.results.reports import Result, Trial
from backend.bench.tunnels import BASELINE

# A tunnel stays up for this many times what it took to set up, so that taking turns costs about 3%.
STAY_PER_SETUP = 40

Group = list[Case]


class Schedule:
    def __init__(self, plan: Plan, results: Mapping[int, Result], chance: random.Random) -> None:
        self._plan = plan
        self._results = results
        self._chance = chance
        self._given_up: set[int] = set()
        self._setups = grouped(plan.trial_groups, lambda group: group[0].setup)
        self._left: dict[int, tuple[int, int]] = {}
        self.setup_s: float = TUNNEL_SETUP_S
        self.trial_overhead_s: float = TRIAL_OVERHEAD_S

    def give_up(self, case: Case) -> None:
        self._given_up.add(case.number)

    def trials_of(self, case: Case) -> list[Trial]:
        return self._results[case.number].trials if case.number in self._results else []

    def left(self, case: Case) -> int:
        """At most."""
        if case.number in self._given_up:
            return 0
        trials = self.trials_of(case)
        if self._left.get(case.number, (-1, 0))[0] != len(trials):
            self._left[case.number] = len(trials), trials_left(trials, self._plan.repeats_of(case))
        return self._left[case.number][1]

    def next_setups(self) -> list[list[Case]]:
        """One pass over the set-ups that have trials left. Baselines lead the first: the others are judged by them."""
        setups = [[case for group in groups for case in group] for groups in self._setups.values()]
        pending = [cases for cases in setups if any(map(self.left, cases))]
        self._chance.shuffle(pending)
        if not self._results:
            pending.sort(key=lambda cases: cases[0].tunnel != BASELINE)
        return pending

    def next_round(self, case: Case) -> list[Group]:
        """One trial for each case of this one's set-up that needs another."""
        groups = [group for group in self._setups[case.setup] if any(map(self.left, group))]
        self._chance.shuffle(groups)
        return groups

    def should_move_on(self, case: Case, stayed_s: float) -> bool:
        others_wait = any(self.left(each) for each in self._plan.cases if each.setup != case.setup)
        return others_wait and stayed_s >= STAY_PER_SETUP * self.setup_s

    def progress(self, case: Case) -> Progress:
        groups = self._plan.trial_groups
        done = [max(len(self.trials_of(each)) for each in group) for group in groups]
        most = [max(map(self.left, group)) for group in groups]
        ended = [count for count, left in zip(done, most, strict=True) if count and not left]
        expected = [
            self._expected(group[0], count, left, ended)
            for group, count, left in zip(groups, done, most, strict=True)
        ]
        waiting = {group[0].setup for group, left in zip(groups, most, strict=True) if left} - {case.setup}
        trials_s = sum(
            count * (self._plan.traffic_s(group[0]) + self.trial_overhead_s)
            for group, count in zip(groups, expected, strict=True)
        )
        return Progress(
            case=case,
            trial_number=len(self.trials_of(case)) + 1,
            trials_done=sum(done),
            trials_left=round(sum(expected)),
            remaining_s=self.setup_s * len(waiting) + trials_s,
        )

    def _expected(self, case: Case, done: int, most_left: int, ended: list[int]) -> float:
        """A case is taken to need as many trials as those that have ended did, until it shows otherwise."""
        if not ended or not most_left:
            return most_left
        usual = max(statistics.fmean(ended), self._plan.repeats_of(case).fewest)
        return min(max(usual - done, 1), most_left)
