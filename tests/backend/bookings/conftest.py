import pytest
from django.test import Client


@pytest.fixture
def logged_in(db):
    def client_of(user):
        client = Client()
        client.force_login(user)
        return client

    return client_of
