import pytest
from django.db import DataError, connection
from django.db.migrations.recorder import MigrationRecorder

pytestmark = pytest.mark.django_db


def answers(client):
    return [client.get(path).status_code for path in ("/healthz", "/readyz")]


def test_ready_in_two_queries(client, django_assert_max_num_queries):
    with django_assert_max_num_queries(2):
        response = client.get("/readyz")
    assert (response.status_code, response.text) == (200, "ok\n")
    assert "no-store" in response["Cache-Control"]


@pytest.mark.parametrize(
    ("change", "migration"), [("record_unapplied", "0001_initial"), ("record_applied", "9999_later")]
)
def test_another_versions_database_is_healthy_but_not_ready(client, change, migration):
    getattr(MigrationRecorder(connection), change)("jobs", migration)
    assert answers(client) == [200, 503]
    assert migration not in client.get("/readyz").text


def test_neither_without_the_database(client):
    with pytest.raises(DataError), connection.cursor() as cursor:
        cursor.execute("SELECT 1 / 0")  # the test's transaction now refuses every query
    assert answers(client) == [503, 503]
