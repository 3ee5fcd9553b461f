import pytest
from django.core.management import call_command

from backend.accounts.models import User
from tests.support.records import make_user

pytestmark = pytest.mark.django_db


def test_the_password_is_printed_once_and_works(capsys):
    call_command("create_first_operator")
    call_command("create_first_operator")
    name, password = capsys.readouterr().out.splitlines()
    user = User.objects.get(username=name, is_operator=True, is_staff=True, is_superuser=True)
    assert user.check_password(password)


def test_someone_who_took_the_name_is_not_promoted(capsys):
    make_user(username="operator")
    call_command("create_first_operator")
    assert not User.objects.get().is_operator
    assert "is taken" in capsys.readouterr().err
