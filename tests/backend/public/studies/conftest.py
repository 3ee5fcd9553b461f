import pytest

from backend.public.studies.transcripts import load_published


@pytest.fixture
def published(db):
    return load_published()
