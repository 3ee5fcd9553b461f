import gzip
from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.db import connection
from django.db.models import DateTimeField, F
from django.urls import reverse
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import AuditEntry
from backend.config.celery import DELETE_EXPIRED
from backend.health.models import Recovery, RecoveryStep
from backend.inventory.models import Errand
from backend.jobs.models import Job, Lease, LogLine
from backend.jobs.quotas import used_in_last_week
from tests.support.pages import make_job
from tests.support.queueing import add_job, add_past_turn
from tests.support.records import make_device, make_testbed, make_user
from tests.support.recovering import add_flash
from tests.support.routes import whole_site
from workers.tasks import retention
from workers.tasks.worker import app

pytestmark = pytest.mark.django_db
KEEP = [f"KEEP_{each}_DAYS" for each in ("JOB_LOGS", "ERRANDS", "LEASES", "LOGINS", "MAIL")]


@pytest.fixture(autouse=True)
def _own_mail_folder(settings, tmp_path):
    settings.EMAIL_FILE_PATH = tmp_path


def ago(days):
    return timezone.now() - timedelta(days=days)


def logged_job(testbed, days, state="finished"):
    job = add_job(testbed, state=state, ended_at=ago(days))
    job.log.create(at=ago(days), kind="note", text="It ran.")
    return job


def errand(days, kind="probe", state="finished", **subject):
    return Errand.objects.create(kind=kind, state=state, ended_at=ago(days), log="It ran.", **subject)


def every_table():
    with connection.cursor() as cursor:
        tables = {}
        for table in connection.introspection.table_names():
            cursor.execute(f"""SELECT to_jsonb(t) - 'log_removed_at' AS row FROM "{table}" t ORDER BY row""")
            tables[table] = cursor.fetchall()
    return tables


def aged_site(tmp_path):
    """Every kind of row, ten years old."""
    lab = whole_site()
    lab.job = make_job(lab.testbed, results=[{"trials": (1, 2, 3)}], owner=lab.member)
    lab.job.log.create(at=ago(0), kind="command", text="iperf3", output="raw")
    Job.objects.update(state="finished", ended_at=ago(0))
    add_past_turn(lab.testbed, lab.member, hours=1)
    errand(0, device=lab.router), errand(0, device=lab.router)  # the last of a kind stays
    audit.record(lab.member, "logged in", lab.member)
    Session.objects.create(session_key="old", expire_date=ago(0))
    for table in apps.get_models():
        times = [each.name for each in table._meta.fields if isinstance(each, DateTimeField)]
        if times:
            table._default_manager.update(**{name: F(name) - timedelta(days=3650) for name in times})
    (tmp_path / f"{ago(3650):%Y%m%d-%H%M%S-%f}-00.txt").write_text("old")
    return lab


def test_results_trials_reports_and_exports_are_the_same_afterwards(client, tmp_path):
    lab = aged_site(tmp_path)
    client.force_login(lab.member)
    result = lab.job.job_results.get().result
    assert result.trials.count() == 3

    def exports():
        urls = [reverse("job_report", args=[lab.job.pk]), f"/api/v1/results/{result.pk}"]
        urls += [f"{page}?format=csv" for page in (reverse("job", args=[lab.job.pk]), reverse("results"))]
        responses = [client.get(url) for url in [*urls, reverse("dump")]]
        assert {each.status_code for each in responses} == {200}
        *bodies, dump = (each.getvalue() for each in responses)
        return bodies, gzip.decompress(dump).splitlines()[1:]  # the heading has the time

    before, rows = exports(), every_table()
    retention.remove_old_records()
    changed = {table for table, now in every_table().items() if now != rows[table]}
    assert changed == {
        "jobs_logline",
        "jobs_lease",
        "inventory_errand",
        "accounts_auditentry",
        "django_session",
    }
    assert exports() == before
    assert list(tmp_path.iterdir()) == []


def test_zero_keeps_all_but_expired_sessions(settings, tmp_path):
    aged_site(tmp_path)
    for name in KEEP:
        setattr(settings, name, 0)
    rows = every_table()
    retention.remove_old_records()
    assert {table for table, now in every_table().items() if now != rows[table]} == {"django_session"}
    assert len(list(tmp_path.iterdir())) == 1


def test_a_job_says_that_its_log_was_removed(client):
    testbed = make_testbed()
    old, recent, waiting = (
        logged_job(testbed, 181),
        logged_job(testbed, 179),
        logged_job(testbed, 999, "queued"),
    )
    never_ran = add_job(testbed, state="cancelled", ended_at=ago(999))
    app.tasks[DELETE_EXPIRED]()
    assert {line.job for line in LogLine.objects.all()} == {recent, waiting}
    client.force_login(make_user())
    for job in (old, recent, never_ran):
        for name in ("job", "job_log"):
            page = client.get(reverse(name, args=[job.pk])).getvalue()
            assert (b"Retention removed this log on" in page) == (job == old)
        assert bool(client.get(f"/api/v1/jobs/{job.pk}").json()["log_removed_at"]) == (job == old)


def test_errands_that_something_still_reads_stay():
    device, recovering, testbed = make_device(), make_device(), make_testbed()
    errand(200, device=device), errand(200, "check", testbed=testbed)
    kept = [errand(200, state="queued", device=device), errand(89, device=device), errand(1, device=device)]
    kept += [errand(200, "scan", device=device), errand(200, "check", testbed=testbed)]
    kept += [errand(200, "clean", device=recovering) for _ in range(2)]
    Recovery.objects.create(device=recovering)
    kept += (reboots := [errand(200, "reboot", device=device) for _ in range(2)])
    RecoveryStep.objects.create(device=device, errand=reboots[0], action="reboot")
    kept += (flashes := [errand(200, "flash", device=device) for _ in range(2)])
    flashes[0].flashes.add(add_flash(device, "booted"))
    retention.remove_old_records()
    assert set(Errand.objects.all()) == set(kept)


def test_quotas_keep_their_week_however_short_the_setting(settings):
    settings.KEEP_LEASES_DAYS = 1
    testbed, member = make_testbed(), make_user()
    add_past_turn(testbed, member, hours=2, ended_hours_ago=7 * 24 - 1)
    add_past_turn(testbed, member, hours=5, ended_hours_ago=9 * 24)
    retention.remove_old_records()
    assert used_in_last_week() == {member.pk: 7200}
    assert Lease.objects.count() == len(testbed.places)


def test_a_router_that_did_not_come_back_from_its_last_flash_keeps_its_leases():
    testbed = make_testbed()
    add_past_turn(testbed, None, hours=1, ended_hours_ago=100 * 24)
    add_flash(testbed.router, "never-returned", ago_s=200 * 86400)
    retention.remove_old_records()
    assert [lease.device for lease in Lease.objects.all()] == [testbed.router]
    add_flash(testbed.router, "booted")
    retention.remove_old_records()
    assert not Lease.objects.exists()


def test_of_the_audit_log_only_logins_go():
    user = make_user()
    for action in ("logged in", "locked out", "password changed"):
        audit.record(user, action, user)
    AuditEntry.objects.update(at=ago(366))
    audit.record(user, "logged in", user)
    retention.remove_old_records()
    assert [each.action for each in AuditEntry.objects.all()] == ["logged in", "password changed"]


def test_recent_mail_and_other_files_stay(tmp_path):
    kept = {f"{ago(29):%Y%m%d-%H%M%S-%f}-00.txt", "1-notes.txt"}
    for name in (*kept, f"{ago(31):%Y%m%d-%H%M%S-%f}-00.txt"):
        (tmp_path / name).touch()
    retention.remove_old_records()
    assert {path.name for path in tmp_path.iterdir()} == kept


def test_a_run_ends_when_its_time_is_up_and_the_next_goes_on(monkeypatch):
    monkeypatch.setattr(retention, "BUDGET_S", 0)
    testbed = make_testbed()
    for _ in range(retention.JOBS_AT_ONCE + 1):
        logged_job(testbed, 200)
    for left in (1, 0):
        retention.remove_old_records()
        assert LogLine.objects.count() == left
