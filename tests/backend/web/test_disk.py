import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
from django.core.cache import cache
from django.db import connection
from django.urls import reverse

from backend.submissions.models import Submission
from tests.support.records import make_user
from tests.support.services import Tunnelbench, quick_site, wait_for
from tests.support.submitting import client_of, report_upload
from tests.support.web import UPLOADS, Visitors

FULL = "The site's disk is full."


@contextmanager
def small_disk(folder, size):
    """In the mount namespace of this pytest process."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**20))


@pytest.mark.django_db
def test_a_nearly_full_disk_takes_no_upload_and_still_shows_pages(tmp_path, monkeypatch):
    client = client_of(make_user(is_operator=True))
    monkeypatch.setenv("TUNNELBENCH_HOME", str(tmp_path))
    with small_disk(tmp_path, "8m"):
        for path in (UPLOADS, reverse("submit"), reverse("image_add")):
            response = client.post(path, {"text": "x"})
            assert (response.status_code, response["Retry-After"]) == (503, "30")
            assert "disk is full" in response.text
        assert [client.get(path).status_code for path in ("/", "/healthz", "/readyz")] == [200, 200, 503]


@pytest.mark.django_db
def test_a_database_whose_own_disk_is_full_is_explained_and_not_ready(client):
    with connection.cursor() as cursor:
        cursor.execute(f"""
            CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
            CREATE TRIGGER no_room BEFORE INSERT ON {Submission._meta.db_table} EXECUTE FUNCTION no_room()
        """)
    try:
        response = client.post(UPLOADS, report_upload(), content_type="application/json")
        assert (response.status_code, response.json()["detail"][: len(FULL)]) == (503, FULL)
        assert client.get("/readyz").text == f"{FULL}\n"
    finally:
        cache.clear()
    assert client.get("/readyz").status_code == 200


def test_a_start_on_a_full_disk_is_explained(tmp_path):
    with small_disk(tmp_path, "1m"):
        fill(tmp_path)
        finished = Tunnelbench(tmp_path).run("up", "--no-lab", "--port=0")
    assert (finished.returncode, "Traceback" in finished.stderr) == (1, False)
    assert "No space left on device" in finished.stderr


@pytest.mark.slow
def test_a_site_outlives_a_full_disk_and_the_death_of_every_process(tmp_path):
    names = ("web", "jobs", "upkeep", "beat", "redis", "postgres")
    with small_disk(tmp_path, "200m"), quick_site(tmp_path / "home") as site:
        visitors = Visitors(site.port)

        def upload():
            return visitors.ask(UPLOADS, "POST", report_upload())

        assert upload().status == 201
        old = {name: site.pid(name) for name in names}
        fill(tmp_path)
        refusal = upload()
        assert (refusal.status, FULL.encode() in refusal.content) == (503, True)
        assert visitors.ask("/readyz").status == 503

        for pid in old.values():
            os.kill(pid, signal.SIGKILL)
        for name in names:
            site.wait_for_output(f"{name} was ended by signal 9.*The disk is full")
        fill(tmp_path)
        assert visitors.ask("/readyz").content == f"{FULL}\n".encode()

        (tmp_path / "filler").unlink()
        wait_for(lambda: visitors.ask("/readyz").status == 200, "the site")
        wait_for(lambda: all(site.pid(name) != old[name] for name in names), "the record of new processes")
        assert upload().status == 201
        assert all(map(site.processes, names))
    assert site.launcher.returncode == 0
