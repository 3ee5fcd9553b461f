import pytest

from backend.accounts.models import User
from backend.accounts.signups import create_first_operator
from backend.bench.errors import UserError
from tests.support.records import make_user

pytestmark = pytest.mark.django_db


def test_the_password_is_given_once_and_works():
    password = create_first_operator()
    assert create_first_operator() is None
    user = User.objects.get(username="operator", is_operator=True, is_staff=True, is_superuser=True)
    assert user.check_password(password)


def test_someone_who_took_the_name_is_not_promoted():
    make_user(username="operator")
    with pytest.raises(UserError, match="is taken"):
        create_first_operator()
    assert not User.objects.get().is_operator
