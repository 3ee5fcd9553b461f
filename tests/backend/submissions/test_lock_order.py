"""A merge holds the catalogue's lock and then changes results. To take the two the other way round is a deadlock."""

import io

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from backend.common.locks import Lock
from backend.submissions import services
from tests.support.submitting import accept_suggestions, contributor, draft_of, wg_bench_paste

pytestmark = pytest.mark.django_db


def locks_before_deleting(act):
    with CaptureQueriesContext(connection) as queries:
        act()
    sql = "\n".join(each["sql"] for each in queries)
    return sql.index(f"advisory_xact_lock({Lock.CATALOGUE})") < sql.index('DELETE FROM "results_result"')


def test_a_correction_locks_the_catalogue_first(settings):
    settings.REVIEW_FIRST_SUBMISSION = False
    author = contributor()
    first = services.send(accept_suggestions(draft_of(author, wg_bench_paste("Acme R100", 50))), by=author)
    correction = accept_suggestions(draft_of(author, wg_bench_paste("Acme R100", 55), first))

    assert locks_before_deleting(lambda: services.send(correction, by=author))


def test_an_import_of_wg_bench_locks_the_catalogue_first(tmp_path):
    def load(speed):
        table = f"| Device | OS | Speed |\n| - | - | - |\n| Acme R1 | OpenWrt 23.05.2 | {speed} Mbits/sec |\n"
        (tmp_path / "README.md").write_text(table)
        call_command("import_wg_bench", tmp_path / "README.md", stdout=io.StringIO())

    load(91)

    assert locks_before_deleting(lambda: load(92))
