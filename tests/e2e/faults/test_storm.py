"""The fault test. See docs/method/performance.md."""

import os
import re
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from backend.bench.measure.summary import MAX_FAILED_TRIALS
from backend.inventory.models import Device
from backend.jobs.models import Job, JobResult
from tests.e2e.faults import judges, witness
from tests.e2e.faults.faults import KINDS
from tests.e2e.faults.lab import LINK_BPS, Lab, live_leases
from tests.e2e.faults.storm import Storm
from tests.support.services import wait_for

SEED = int(os.environ.get("TUNNELBENCH_FAULT_SEED", "1"))
COUNT = int(os.environ.get("TUNNELBENCH_FAULT_COUNT", "200"))

pytestmark = pytest.mark.slow


@pytest.fixture
def lab(transactional_db, services, tmp_path):
    with ExitStack() as cleanup:
        yield Lab(tmp_path, services, cleanup)


def test_the_lab_outlasts_one_fault_of_each_kind(lab):
    weather(lab, len(KINDS))


@pytest.mark.long
@pytest.mark.timeout(600 + 20 * COUNT)
def test_the_lab_outlasts_many_faults(lab, capsys):
    figures = weather(lab, COUNT)
    with capsys.disabled():
        print(f"\n{figures}")


def weather(lab, count):
    storm = Storm(lab, SEED, count)
    try:
        storm.blow()
        # If it never rests, the judges say why.
        with suppress(TimeoutError):
            wait_for(lambda: lab.watch_trials() or lab.is_at_rest(), "the lab to come to rest")
        lab.stop_workers()
        storm.note("the workers have stopped")
    finally:
        print(f"Seed {SEED}. The logs are in {lab.folder}.", *storm.timeline, sep="\n")
    lab.watch_trials()
    jobs, stored = seen_jobs(), stored_trials()
    traffic = [each for host in lab.hosts.values() for each in witness.traffic(host)]
    broken = lab.broken_runs({each.run for each in traffic})
    states = dict(Device.objects.values_list("name", "state"))
    problems = [
        *judges.lost_or_doubled(traffic, stored, broken),
        *judges.miscounted(jobs, stored),
        *lab.trial_problems,
        *(each for name, host in lab.hosts.items() for each in judges.overlaps(name, witness.events(host))),
        *judges.unended(lab.queued, jobs),
        *judges.unclean(lab.state_before, lab.state(), states, [str(each) for each in live_leases()]),
        *judges.wrong_figures(traffic, stored, LINK_BPS),
        *(each for log in lab.folder.glob("*.log") for each in judges.crashes(log.stem, log.read_text())),
    ]
    figures = describe(storm, jobs, stored, len(judges.cut_off(traffic, stored, broken)))
    print(figures)
    assert not problems, "\n".join(problems)
    assert storm.hits.total() == count
    return figures


def seen_jobs():
    return [
        judges.SeenJob(
            job.pk,
            job.state,
            job.message,
            job.case_count,
            job.plan["repeats"],
            given_up_cases(job),
        )
        for job in Job.objects.order_by("pk")
    ]


def given_up_cases(job):
    """Those whose set-up failed, or too many of whose trials did."""
    errors = job.log.filter(kind="error").values_list("text", flat=True)
    logged = {int(match[1]) for text in errors if (match := re.match(r"Case (\d+) \(", text))}
    return frozenset(logged) | {
        link.case_number
        for link in job.job_results.all()
        if link.result.trials.filter(figures__status="failed").count() >= MAX_FAILED_TRIALS
    }


def stored_trials():
    return [
        judges.StoredTrial(
            link.job_id,
            link.case_number,
            trial.number,
            trial.figures["status"],
            trial.figures["throughput_bps"],
            trial.raw_output,
        )
        for link in JobResult.objects.prefetch_related("result__trials")
        for trial in link.result.trials.all()
    ]


def describe(storm, jobs, stored, cut_off):
    def listed(counts):
        return [f"  {count:4}  {name}" for name, count in sorted(counts.items())]

    rates = [trial.throughput_bps / 1e6 for trial in stored if trial.status == "ok"] or [0]
    return "\n".join(
        [
            f"Seed {SEED}: {storm.hits.total()} faults in {storm.elapsed_s:.0f} s, "
            f"{storm.overlapping} of them while another lasted",
            *listed(storm.hits),
            f"{len(jobs)} jobs",
            *listed(Counter(f"{job.state} {job.message.partition('.')[0]}".strip() for job in jobs)),
            f"{len(stored)} trials stored, from {min(rates):.2f} to {max(rates):.2f} Mbit/s",
            *listed(Counter(trial.status for trial in stored)),
            f"{cut_off} more had their traffic end, but were cut off before they were stored",
        ]
    )
