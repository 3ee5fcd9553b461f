import io
import tarfile

import pytest
from cryptography.fernet import Fernet
from django.core.management import call_command
from django.urls import reverse
from django.utils import timezone

from backend.bench.errors import UserError
from backend.inventory.models import Device, Errand, LabKey
from backend.inventory.services import keys, workers
from backend.inventory.services.devices import change_device
from backend.inventory.services.keys import lab_private_key, lab_public_key
from backend.jobs.firmware import flashes
from backend.jobs.leases import claim_next, end_work
from backend.jobs.models import Backup, Job
from backend.jobs.services import queue_job
from tests.backend.bench.devices.test_authorized_keys import packed
from tests.support.records import make_device, make_plan, make_testbed, make_user
from tests.support.threads import all_at_once


def test_first_uses_at_once_make_one_key(transactional_db):
    assert len(set(all_at_once(lab_public_key, 4))) == LabKey.objects.count() == 1


def test_the_halves_match_and_the_private_one_is_encrypted(db):
    assert lab_private_key().export_public_key().decode().split() == ["ssh-rsa", lab_public_key().split()[1]]
    assert b"PRIVATE KEY" not in bytes(LabKey.objects.get().encrypted_private_key)


def test_an_older_encryption_key_still_opens_it(db, settings):
    key = lab_private_key()
    settings.ENCRYPTION_KEYS = [Fernet.generate_key().decode(), *settings.ENCRYPTION_KEYS]
    assert lab_private_key().public_data == key.public_data


@pytest.mark.parametrize(
    "keys", [[Fernet.generate_key().decode()], ["damaged"], []], ids=["new", "bad", "none"]
)
def test_a_lost_encryption_key_is_explained(db, settings, keys):
    lab_public_key()
    settings.ENCRYPTION_KEYS = keys
    with pytest.raises(UserError, match="Restore secrets/encryption-keys"):
        lab_private_key()


def test_the_command_that_a_lost_key_names_gives_a_working_one(db, settings, capsys):
    lost = lab_public_key()
    settings.ENCRYPTION_KEYS = [Fernet.generate_key().decode()]
    with pytest.raises(UserError, match="manage replace_lab_key"):
        lab_private_key()
    call_command("replace_lab_key")
    assert capsys.readouterr().out.strip() == lab_public_key() != lost
    assert lab_private_key().export_public_key().decode().split()[1] == lab_public_key().split()[1]


def test_a_working_key_is_replaced_only_by_force(db):
    old = lab_public_key()
    with pytest.raises(UserError, match="add --force"):
        call_command("replace_lab_key")
    assert lab_public_key() == old
    call_command("replace_lab_key", "--force")
    assert lab_public_key() != old


def test_the_key_stays_while_work_is_running(db):
    old = lab_public_key()
    queue_job(make_testbed(), make_plan(), None)
    claim_next()
    with pytest.raises(UserError, match="is running"):
        call_command("replace_lab_key", "--force")
    assert lab_public_key() == old


@pytest.fixture
def operator(db):
    keys.current_key()
    return make_user(is_operator=True)


@pytest.fixture
def secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNNELBENCH_HOME", str(tmp_path))
    (tmp_path / "secrets").mkdir()
    return tmp_path / "secrets"


def pass_errands():
    Device.objects.update(key_set=keys.rekey_request().key_set)
    Errand.objects.all().delete()


def test_a_lab_that_never_changed_its_key_runs_no_errand(operator):
    make_device()
    keys.advance_rotation()
    assert not Errand.objects.exists()


def test_the_next_key_waits_for_every_device_in_service(operator):
    device, old, identity = make_device(), keys.lab_public_key(), keys.lab_identity()
    make_device(state="retired")
    keys.begin_rotation(operator)
    for _ in range(2):
        keys.advance_rotation()
    assert (Errand.objects.get().device, keys.lab_public_key()) == (device, old)
    pass_errands()
    keys.advance_rotation()
    assert keys.key_change().unwanted == (old,)
    assert keys.lab_identity() == identity
    assert bytes(LabKey.objects.get(state="former").encrypted_private_key) == b""
    assert list(keys.outdated_devices()) == [device]


def test_a_device_that_is_edited_meanwhile_gets_the_next_key_again(operator, client):
    device, old = make_device(probed_at=timezone.now()), keys.lab_public_key()
    keys.begin_rotation(operator)
    pass_errands()
    device.jump_address = "127.0.0.2"
    change_device(device, ["jump_address"], operator)
    keys.advance_rotation()
    client.force_login(operator)
    assert "Confirm it on its page" in client.get(reverse("keys")).text
    Device.objects.update(state="ready")
    keys.advance_rotation()
    assert (keys.lab_public_key(), Errand.objects.get(kind="rekey").device) == (old, device)


def test_a_next_key_that_cannot_be_read_never_takes_over(operator):
    old = keys.lab_public_key()
    keys.begin_rotation(operator)
    LabKey.objects.filter(state="next").update(encrypted_private_key=b"under another key")
    with pytest.raises(UserError, match="cannot be decrypted"):
        keys.switch_to_next_key(operator)
    assert keys.lab_public_key() == old


def test_the_former_key_stays_while_older_work_runs(operator):
    job = queue_job(make_testbed(), make_plan(), None)
    claim_next()
    keys.begin_rotation(operator)
    keys.switch_to_next_key(operator)
    keys.advance_rotation()
    assert not Errand.objects.exists()
    with pytest.raises(UserError, match="still running"):
        keys.rekey_request()
    end_work(job, Job.State.FINISHED, "")
    keys.advance_rotation()
    assert Errand.objects.count() == Device.objects.count()


def test_an_abandoned_key_is_removed_again(operator):
    device, old = make_device(), keys.lab_public_key()
    keys.begin_rotation(operator)
    abandoned = keys.next_key().public_key
    pass_errands()
    keys.abandon_rotation(operator)
    change = keys.key_change()
    assert (change.wanted, change.unwanted, list(keys.outdated_devices())) == ((old,), (abandoned,), [device])


@pytest.mark.parametrize("ending", [keys.abandon_rotation, keys.switch_to_next_key])
def test_workers_stay_fit_throughout_a_change(operator, ending):
    for step in (keys.begin_rotation, ending):
        step(operator)
        assert workers.installation_problem() is None


def test_an_older_backup_does_not_lock_the_lab_out(operator):
    archive = packed({"etc/dropbear/authorized_keys": keys.lab_public_key().encode()})
    backup = Backup(device=make_device(), encrypted_archive=keys.cipher().encrypt(archive))
    keys.replace_lab_key(even_if_readable=True)
    with tarfile.open(fileobj=io.BytesIO(flashes.archive_of(backup))) as tar:
        assert tar.extractfile(tar.next()).read().decode() == keys.lab_public_key() + "\n"


def test_a_new_encryption_key_opens_everything_and_the_old_one_is_set_aside(operator, secrets, settings):
    backup = Backup.objects.create(device=make_device(), encrypted_archive=keys.cipher().encrypt(b"archive"))
    private, older = keys.lab_private_key(), settings.ENCRYPTION_KEYS
    for arguments in ([], ["--finish"]):
        call_command("rotate_encryption_key", *arguments)
        settings.ENCRYPTION_KEYS = (secrets / "encryption-keys").read_text().split()
    backup.refresh_from_db()
    assert len(settings.ENCRYPTION_KEYS) == 1
    assert (secrets / "retired-encryption-keys").read_text().split() == older != settings.ENCRYPTION_KEYS
    assert (keys.lab_private_key().public_data, flashes.archive_of(backup)) == (
        private.public_data,
        b"archive",
    )
    assert {file.stat().st_mode & 0o777 for file in secrets.iterdir()} == {0o600}


def test_a_value_that_no_key_opens_changes_nothing(operator, secrets, settings):
    Backup.objects.create(device=make_device(), encrypted_archive=Fernet(Fernet.generate_key()).encrypt(b""))
    before = bytes(keys.current_key().encrypted_private_key)
    with pytest.raises(UserError, match="No key opens the backup"):
        call_command("rotate_encryption_key", "--finish")
    assert (bytes(keys.current_key().encrypted_private_key), list(secrets.iterdir())) == (before, [])
