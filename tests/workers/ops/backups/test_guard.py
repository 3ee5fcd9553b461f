import pytest
from django.db import connection

from backend.bench.errors import UserError
from backend.common.installation import paths
from backend.common.installation.restore_guard import (
    UNFINISHED_TABLE,
    keep_restores_out,
    keeping_sites_out,
    unfinished_mark,
)
from backend.inventory.services import workers
from backend.inventory.services.keys import lab_public_key
from backend.jobs.leases import claim_next
from tests.support.pages import make_job
from tests.support.records import make_testbed


def test_a_process_that_has_loaded_the_settings_keeps_a_restore_out():
    with pytest.raises(UserError, match="tunnelbench is running"), keeping_sites_out(paths.home()):
        pass


def test_no_site_starts_during_a_restore(tmp_path):
    with keeping_sites_out(tmp_path), pytest.raises(UserError, match="is being restored"):
        keep_restores_out(tmp_path)


def test_no_site_starts_after_an_unfinished_restore(tmp_path):
    unfinished_mark(tmp_path).touch()

    with pytest.raises(UserError, match="has not finished"):
        keep_restores_out(tmp_path)


def test_no_worker_takes_up_the_queue_of_an_unfinished_restore(db):
    lab_public_key()
    job = make_job(make_testbed())
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {UNFINISHED_TABLE} ()")
        assert claim_next() is None
        assert "has not finished" in workers.installation_problem()
        cursor.execute(f"DROP TABLE {UNFINISHED_TABLE}")
    assert claim_next().work == job
