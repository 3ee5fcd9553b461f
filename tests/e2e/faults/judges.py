"""The assertions, as functions from evidence to a list of what is wrong."""

import re
import statistics
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from tests.e2e.faults.witness import Event, Traffic

ENDS_THAT_FAULTS_EXPLAIN = ("The worker vanished 3 times", "No case gave a figure.")
ERRORS_THAT_FAULTS_EXPLAIN = {"OperationalError", "InterfaceError", "WorkerLostError"}
# The shaper lets a burst through at the start of a trial.
FASTEST_SHARE = 1.05
USUAL_SHARE = 0.75


@dataclass(frozen=True)
class StoredTrial:
    job: int
    case: int
    number: int
    status: str
    throughput_bps: float | None
    raw_output: str

    @property
    def cookie(self) -> str | None:
        found = re.search(r'"cookie":\s*"(\w+)"', self.raw_output)
        return found and found[1]

    def __str__(self):
        return f"job {self.job}, case {self.case}, trial {self.number}"


@dataclass(frozen=True)
class SeenJob:
    number: int
    state: str
    message: str
    cases: int
    repeats: int
    given_up: frozenset[int] = frozenset()
    """The cases whose result says why it has too few trials."""


def cut_off(traffic: list[Traffic], stored: list[StoredTrial], broken_runs: set[str]) -> list[Traffic]:
    """Whole traffic that was the last of a run that a fault broke off, before the run could store it."""
    cookies = {trial.cookie for trial in stored}
    last = {each.run: each for each in traffic}
    return [
        each
        for each in last.values()
        if each.run in broken_runs and each.received_bps and each.cookie not in cookies
    ]


def lost_or_doubled(traffic: list[Traffic], stored: list[StoredTrial], broken_runs: set[str]) -> list[str]:
    times = Counter(trial.cookie for trial in stored if trial.cookie)
    excused = cut_off(traffic, stored, broken_runs)
    lost = [each for each in traffic if each.received_bps and not times[each.cookie] and each not in excused]
    return [
        *(f"The traffic {each.cookie} of run {each.run} ended, and no trial holds it." for each in lost),
        *(f"The traffic {cookie} is stored {count} times." for cookie, count in times.items() if count > 1),
    ]


def miscounted(jobs: list[SeenJob], stored: list[StoredTrial]) -> list[str]:
    """So what was cut off has been run again, and nothing else has."""
    problems = []
    for job in jobs:
        for case in range(1, job.cases + 1):
            numbers = sorted(each.number for each in stored if (each.job, each.case) == (job.number, case))
            is_owed_all = job.state == "finished" and case not in job.given_up
            count = job.repeats if is_owed_all else min(len(numbers), job.repeats)
            if numbers != list(range(1, count + 1)):
                problems.append(f"Job {job.number}, case {case} has the trials {numbers} of {job.repeats}.")
    return problems


def vanished_or_changed(earlier: dict, now: dict) -> list[str]:
    """Of two looks at the table of trials, each from a trial to a digest of its row."""
    return [
        f"The stored trial {trial} has {'changed' if trial in now else 'vanished'}."
        for trial, digest in earlier.items()
        if now.get(trial) != digest
    ]


def overlaps(host: str, events: list[Event]) -> list[str]:
    problems = [
        f"On {host}, run {each.run} started a program while one of run {each.detail} still ran."
        for each in events
        if each.kind == "beside"
    ]
    turns = [next(turn) for _, turn in groupby(events, lambda each: each.run)]
    for index, turn in enumerate(turns):
        if any(earlier.run == turn.run for earlier in turns[:index]):
            problems.append(
                f"On {host}, run {turn.run} came back after run {turns[index - 1].run}: {turn.detail}"
            )
    return problems


def unended(queued: list[int], jobs: list[SeenJob]) -> list[str]:
    problems = [f"Job {number} is gone." for number in sorted(set(queued) - {job.number for job in jobs})]
    for job in jobs:
        is_explained = job.state == "failed" and job.message.startswith(ENDS_THAT_FAULTS_EXPLAIN)
        if job.state != "finished" and not is_explained:
            problems.append(f"Job {job.number} is {job.state}: {job.message}")
    return problems


def unclean(before: dict, after: dict, states: dict[str, str], live_leases: list[str]) -> list[str]:
    problems = [f"A lease is live: {lease}" for lease in live_leases]
    problems += [f"{name} is {state}." for name, state in states.items() if state != "ready"]
    for name in before:
        old, new = Counter(before[name]), Counter(after[name])
        problems += [f"{name} has gained: {line}" for line in new - old]
        problems += [f"{name} has lost: {line}" for line in old - new]
    return problems


def wrong_figures(traffic: list[Traffic], stored: list[StoredTrial], link_bps: int) -> list[str]:
    """One trial may be slow because the machine was busy, so only the median has a floor."""
    witnessed = {each.cookie: each.received_bps for each in traffic if each.received_bps}
    good = [trial for trial in stored if trial.status == "ok"]
    problems = []
    for trial in good:
        if trial.cookie not in witnessed:
            problems.append(f"No device saw the traffic of {trial} run to its end.")
        elif trial.throughput_bps != witnessed[trial.cookie]:
            problems.append(
                f"{trial} says {trial.throughput_bps}, and iperf3 said {witnessed[trial.cookie]}."
            )
        elif trial.throughput_bps > FASTEST_SHARE * link_bps:
            problems.append(f"{trial} is faster than the link: {trial.throughput_bps}.")
    median_bps = statistics.median([trial.throughput_bps or 0 for trial in good] or [0])
    if median_bps < USUAL_SHARE * link_bps:
        problems.append(f"The median trial is far slower than the link: {median_bps}.")
    return problems


def crashes(name: str, log: str) -> list[str]:
    """A task may fail for want of the database, or because its process was killed, and for nothing else."""
    log = log.replace("InternalError('terminating connection due to idle-in", "OperationalError('")
    causes = set(re.findall(r"raised (?:unexpected|error): (\w+)", log)) - ERRORS_THAT_FAULTS_EXPLAIN
    causes |= set(re.findall(r"unexpected error|the lease could not be renewed|The heartbeat failed", log))
    return [f"The log of {name} has: {cause}" for cause in sorted(causes)]
