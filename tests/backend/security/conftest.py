import pytest
from django.core.cache import cache


@pytest.fixture(autouse=True)
def _fresh_site(db):
    cache.clear()  # the counts of failed logins and unknown tokens
    yield
    cache.clear()
