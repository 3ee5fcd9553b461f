import pytest
from django.core.cache import cache
from django.test import Client

from tests.support.pages import make_lab


@pytest.fixture
def fresh_site(db):
    cache.clear()  # the counts of failed logins


@pytest.fixture
def lab(fresh_site):
    return make_lab()


@pytest.fixture
def logged_in(db):
    def client_of(user):
        client = Client()
        client.force_login(user)
        return client

    return client_of


@pytest.fixture
def member(lab, logged_in):
    return logged_in(lab.member)


@pytest.fixture
def operator(lab, logged_in):
    return logged_in(lab.operator)
