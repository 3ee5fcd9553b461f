"""Each check, in this process, on something that is really broken."""

import os
import shutil

import pgtrigger
import pytest
from allauth.account.models import EmailAddress
from cryptography.fernet import Fernet
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from backend.accounts.models import User
from backend.accounts.signups import create_first_operator
from backend.inventory.services import images
from backend.inventory.services.keys import lab_public_key
from backend.inventory.services.workers import note_sweep
from backend.notifications.models import Alert
from backend.results.aggregates import refresh
from backend.results.aggregates.models import StaleGroup
from tests.support.images import keep_bytes
from tests.support.queueing import add_model, add_worker
from tests.support.records import make_device, make_user
from tests.support.recovering import add_plug
from tests.support.regressions import make_subscription
from tests.support.second_factor import add_second_factor
from workers.ops.doctor import configuration, machine, servers, stored
from workers.ops.launcher.installation import Installation


def troubles(*checks):
    findings = [finding for check in checks for finding in check() if finding.outcome != "ok"]
    assert all(each.cure for each in findings)
    return "\n".join(f"{each.outcome} {each.check}: {each.text}" for each in findings)


def _other_key(settings):
    settings.ENCRYPTION_KEYS = [Fernet.generate_key().decode()]


def _plug_under_a_lost_key(settings):
    keys = settings.ENCRYPTION_KEYS
    _other_key(settings)
    add_plug(make_device())
    settings.ENCRYPTION_KEYS = keys


def _backlog(settings):
    marks = (StaleGroup(model_id=each, category="x") for each in range(refresh.SMALL_BACKLOG + 1))
    StaleGroup.objects.bulk_create(marks)


def _change_a_trigger(command):
    table, trigger = pgtrigger.registered()[0]
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        cursor.execute(command.format(table=table._meta.db_table, trigger=trigger.get_pgid(table)))


BREAKAGES = {
    "failed triggers": lambda _: _change_a_trigger("DROP TRIGGER {trigger} ON {table}"),
    "or switched off": lambda _: _change_a_trigger("ALTER TABLE {table} DISABLE TRIGGER {trigger}"),
    "failed keys: No key in": _other_key,
    "decrypts plug": _plug_under_a_lost_key,
    "failed images": lambda _: images.path_of(keep_bytes(b"lost")).unlink(),
    "no file of the right size": lambda _: images.path_of(keep_bytes(b"cut short")).write_bytes(b"cut"),
    "failed operator": lambda _: User.objects.update(is_active=False),
    "failed alerts: No operator has a verified": lambda _: EmailAddress.objects.update(verified=False),
    "failed alerts: Mail to an operator has": lambda _: User.objects.get().deliveries.create(problem="Down."),
    "warning alerts: There is no mail server": lambda settings: setattr(settings, "EMAIL_URL", ""),
    "has acknowledged: Smoke": lambda _: Alert.objects.create(title="Smoke"),
    "have no second factor": lambda _: make_user(is_operator=True),
    "failed workers: The site north is not served. It has no worker.": lambda _: make_device(site="north"),
    "failed upkeep": lambda settings: setattr(settings, "LEASE_S", 0),
    "warning upkeep: 1001 changes": _backlog,
    "warning devices: Quarantined: attic": lambda _: make_device(name="attic", state="quarantined"),
    "failed nightly": lambda _: make_subscription(channels=["stable"]),
    "newer release": lambda _: MigrationRecorder(connection).record_applied("jobs", "9999_later"),
    "pending: jobs.0001": lambda _: MigrationRecorder(connection).record_unapplied("jobs", "0001_initial"),
}


@pytest.mark.django_db
@pytest.mark.parametrize("expected", BREAKAGES)
def test_what_is_stored(settings, expected):
    settings.LEASE_S = 600
    settings.EMAIL_URL = "smtp://127.0.0.1:1"
    operator = make_user(is_operator=True)
    EmailAddress.objects.create(user=operator, email="olga@lab.test", verified=True, primary=True)
    (
        add_second_factor(operator),
        lab_public_key(),
        make_device(),
        add_worker(),
        note_sweep(),
        keep_bytes(b"ok"),
    )
    checks = [stored.check_migrations, *stored.CHECKS]
    assert troubles(*checks) == ""
    BREAKAGES[expected](settings)
    assert expected in troubles(*checks)


@pytest.mark.django_db
def test_a_first_operator_without_an_address_fails_once_there_is_hardware():
    create_first_operator()
    assert "warning alerts: No operator has a verified" in troubles(stored.check_alerts)
    make_device(model=add_model())
    assert "failed alerts: No operator has a verified" in troubles(stored.check_alerts)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ""),
        (
            {"SITE_URL": "https://a.invalid", "SECURE_SSL_REDIRECT": True},
            "failed web: The site's URL is https",
        ),
        ({"SITE_URL": "http://a.invalid"}, "plain HTTP"),
        ({"SITE_URL": "http://a.invalid"}, "no mail server"),
        ({"ALLOWED_HOSTS": ["a.invalid"]}, "the links in its mail"),
        ({"ALLOWED_HOSTS": ["*"]}, "any host name"),
        ({"SECRET_KEY": "short"}, "security.W009"),
        ({"EMAIL_URL": "smtp://u:hunter2@a.invalid"}, "sent in the clear"),
        ({"EMAIL_URL": "smtp+tls://u:hunter2@a.invalid:465"}, "on port 465"),
    ],
)
def test_settings_that_do_not_fit_together(settings, changes, expected):
    for name, value in ({"ALLOWED_HOSTS": ["localhost"]} | changes).items():
        setattr(settings, name, value)
    found = troubles(configuration.check_web, configuration.check_mail)
    assert expected in found if expected else found == ""
    assert "hunter2" not in found


def test_missing_packages(monkeypatch):
    monkeypatch.delenv("TUNNELBENCH_REDIS_URL")
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **more: None if name == "redis-server" else which(name, **more)
    )
    assert "failed packages: The private servers need redis-server." in troubles(machine.check_packages)


@pytest.mark.django_db
def test_the_cure_for_a_trigger_works():
    BREAKAGES["or switched off"](None)
    call_command("pgtrigger", "install")
    assert troubles(stored.check_triggers) == ""


@pytest.mark.django_db
def test_a_missing_pg_dump(monkeypatch):
    monkeypatch.setattr("workers.ops.backups.database.postgres_programs", lambda name: {})
    assert troubles(stored.check_backups) == "warning backups: No backup can be made on this machine."


@pytest.mark.parametrize(
    ("damage", "is_sound"),
    [(bytes, True), (lambda _: b"", False), (lambda good: good[:40] + b"damage" + good[46:], False)],
)
def test_a_private_database_that_cannot_start(
    django_db_setup, services, tmp_path, monkeypatch, damage, is_sound
):
    monkeypatch.delenv("TUNNELBENCH_DATABASE_URL")
    (tmp_path / "postgres/global").mkdir(parents=True)
    shutil.copy(services.home / "postgres/PG_VERSION", tmp_path / "postgres")
    control = "postgres/global/pg_control"
    (tmp_path / control).write_bytes(damage((services.home / control).read_bytes()))
    found = troubles(lambda: servers.check_data_folder(Installation(tmp_path)))
    assert found == "" if is_sound else "its control file is damaged" in found


def test_a_full_disk(tmp_path):
    assert os.system(f"mount -t tmpfs -o size=1m tmpfs {tmp_path}") == 0
    try:
        assert "failed disk: 0.0 GB are free" in troubles(lambda: machine.check_disk(Installation(tmp_path)))
    finally:
        os.system(f"umount {tmp_path}")


def test_a_home_that_anyone_can_write_to(tmp_path):
    tmp_path.chmod(0o777)
    assert "Every user can write" in troubles(lambda: machine.check_home(Installation(tmp_path)))
