import pytest
from django.core.cache import cache


@pytest.fixture(autouse=True)
def _fresh_site(db, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    cache.clear()  # the counts of failed logins and unknown tokens
    yield
    cache.clear()
