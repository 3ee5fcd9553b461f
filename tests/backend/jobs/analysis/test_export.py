import pytest

from backend.jobs.analysis.export import job_rows
from backend.jobs.services import queue_job
from tests.support.records import make_plan, make_result, make_testbed, store

pytestmark = pytest.mark.django_db


def job_with(results):
    """Cases 1 to 3 are upload, download and ping with no tunnel, and 4 to 6 the same through GRE."""
    job = queue_job(make_testbed(), make_plan(tunnels=["none", "gre"], traffic=["tcp", "ping"]), None)
    for number, result in results.items():
        job.job_results.create(case_number=number, result=store(result)[0])
    return job


def test_each_case_is_compared_with_the_same_traffic_in_one_query(django_assert_num_queries):
    rates = {1: 100e6, 2: 50e6, 4: 25e6, 5: 25e6}
    job = job_with(
        {number: make_result(throughput_bps=rate, trials=(1, 2)) for number, rate in rates.items()}
        | {number: make_result(throughput_bps=None, rtt_ms=rtt) for number, rtt in {3: 1, 6: 1.5}.items()}
    )
    with django_assert_num_queries(1):
        rows = job_rows(job)[3:]
    figures = [(row.percent_of_baseline, row.added_rtt_ms, row.trial_count) for row in rows]
    assert figures == [(25, None, 2), (50, None, 2), (None, 0.5, 1)]


@pytest.mark.parametrize("baseline", [None, {"status": "failed"}, {"throughput_bps": 0}])
def test_an_unusable_baseline_gives_no_percentage(baseline):
    job = job_with({4: make_result()} | ({1: make_result(**baseline)} if baseline else {}))
    assert job_rows(job)[3].percent_of_baseline is None


@pytest.mark.parametrize(
    ("mbps", "own", "baseline", "words"),
    [
        (50, None, None, "50%"),
        (50, None, "link", "at most 50%"),
        (300, None, "test-host", None),
        (50, "test-host", None, "at least 50%"),
        (96, "link", "link", "96%"),
        (96, "test-host", "link", None),
    ],
)
def test_a_share_of_a_lower_bound_is_only_a_bound(mbps, own, baseline, words):
    results = {
        1: make_result(throughput_bps=100e6, bottleneck=baseline),
        4: make_result(throughput_bps=mbps * 1e6, bottleneck=own),
    }
    assert job_rows(job_with(results))[3].percent_words == words
