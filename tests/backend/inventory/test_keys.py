import pytest
from cryptography.fernet import Fernet
from django.core.management import call_command

from backend.bench.errors import UserError
from backend.inventory.keys import lab_private_key, lab_public_key
from backend.inventory.models import LabKey
from backend.jobs.leases.claims import claim_next
from backend.jobs.services import queue_job
from tests.support.records import make_plan, make_testbed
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
