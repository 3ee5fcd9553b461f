import pytest

from backend.public.studies.published import load_published


@pytest.fixture
def published(db):
    return load_published()
