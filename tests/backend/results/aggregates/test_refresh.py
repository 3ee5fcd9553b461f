"""Every way of changing results reaches the builders."""

import psycopg
import pytest
from django.db import connection

from backend.common.locks import Lock
from backend.jobs.models import Job, JobResult
from backend.results.aggregates import refresh, tables
from backend.results.aggregates.models import StaleGroup
from backend.results.aggregates.tables import Group
from backend.results.models import Result
from tests.support.queueing import unsaved_job
from tests.support.records import make_result, make_testbed, make_user, store


@pytest.fixture
def told(db, monkeypatch):
    """Works off the marks, and returns the groups that a builder was given."""
    seen = []
    monkeypatch.setattr(refresh, "_builders", [seen.extend])

    def told(action=refresh.refresh_all):
        seen.clear()
        action()
        return sorted(seen)

    return told


def group_of(row):
    return Group(row.model_id, row.category, row.firmware_series)


def test_new_results_are_told_once_for_each_group(told):
    rows = store(make_result(), make_result(), make_result(tunnel="gre"))
    assert told() == sorted({group_of(row) for row in rows})
    assert told() == []


def test_a_result_that_moves_is_told_in_both_groups(told):
    [row] = store(make_result())
    told()
    Result.objects.update(firmware_series="OpenWrt 99")
    assert told() == [group_of(row), group_of(row)._replace(firmware_series="OpenWrt 99")]


def test_a_deleted_result_is_told(told):
    [row] = store(make_result())
    told()
    Result.objects.all().delete()
    assert told() == [group_of(row)]


def test_a_partial_result_is_told_when_it_joins_a_job_and_when_that_ends(told):
    [row] = store(make_result(status="partial"))
    job = unsaved_job(make_testbed(), make_user(), 5)
    job.save()
    told()
    JobResult.objects.create(job=job, case_number=1, result=row)
    assert told() == [group_of(row)]
    Job.objects.update(state="running")
    assert told() == []
    Job.objects.update(state="finished")
    assert told() == [group_of(row)]


def test_a_builder_that_fails_loses_no_mark(told, monkeypatch):
    store(make_result())
    monkeypatch.setattr(refresh, "_builders", [lambda groups: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        refresh.refresh_all()
    assert refresh.backlog() == 1


def test_a_request_refreshes_only_what_its_own_connection_has_changed(told):
    [others] = store(make_result(tunnel="gre"))
    StaleGroup.objects.update(marked_by=0)
    [own] = store(make_result())
    assert told(refresh.refresh_own_changes) == [group_of(own)]
    assert told() == [group_of(others)]


def test_a_request_that_is_out_of_time_leaves_the_rest_to_the_worker(told, monkeypatch):
    monkeypatch.setattr(refresh, "LONGEST_REQUEST_S", 0)
    [row] = store(make_result())
    assert told(refresh.refresh_own_changes) == []
    assert told() == [group_of(row)]


def test_a_request_does_not_wait_for_ever_behind_a_worker_that_hangs(told, monkeypatch):
    monkeypatch.setattr(refresh, "LONGEST_REQUEST_S", 0.1)
    [row] = store(make_result())
    with psycopg.connect(**connection.get_connection_params()) as worker:
        worker.execute(f"SELECT pg_advisory_xact_lock({Lock.DERIVING:d})")
        assert told(refresh.refresh_own_changes) == []
    assert told() == [group_of(row)]


def test_a_batch_is_bounded_by_its_results_and_starts_with_the_newest(db, monkeypatch):
    batches = []
    monkeypatch.setattr(refresh, "_builders", [batches.append])
    monkeypatch.setattr(refresh, "RESULTS_AT_ONCE", 3)
    small, medium, large = (
        group_of(store(*(make_result(tunnel=tunnel) for _ in range(count)))[0])
        for tunnel, count in [("gre", 1), ("ipip", 2), ("vxlan", 4)]
    )
    refresh.refresh_all()
    assert batches == [{large}, {small, medium}]


@pytest.mark.parametrize(
    "change", [{"visibility": "withdrawn"}, {"visibility": "held"}, {"credit": "?"}, None]
)
def test_a_result_or_a_name_that_is_taken_back_goes_before_later_arrivals(db, monkeypatch, change):
    batches = []
    monkeypatch.setattr(refresh, "_builders", [batches.append])
    monkeypatch.setattr(refresh, "RESULTS_AT_ONCE", 0)
    [gone] = store(make_result(tunnel="gre"), origin="community", submitter=make_user())
    if change:
        Result.objects.update(**change)
    else:
        Result.objects.all().delete()
    [later] = store(make_result(tunnel="ipip"))
    refresh.refresh_all()
    assert batches == [{group_of(gone)}, {group_of(later)}]


def test_new_rules_derive_everything_again_once(told, monkeypatch):
    [row] = store(make_result())
    refresh.adopt_current_rules()
    told()
    refresh.adopt_current_rules()
    assert told() == []
    monkeypatch.setattr(tables, "RULES", 1)
    refresh.adopt_current_rules()
    assert told() == [group_of(row)]
