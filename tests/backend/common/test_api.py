import pytest
from pydantic import ValidationError

from backend.bookings.api import ExtensionIn


@pytest.mark.parametrize("text", ["0", "2024", "1900000000", "1.5"])
def test_a_number_is_no_time_to_filter_by(db, client, text):
    answer = client.get("/api/v1/results", {"measured_at": text})
    assert answer.status_code == 422
    assert "measured_at: should be a date and time" in answer.json()["detail"]


def test_a_time_with_an_offset_is(db, client):
    assert client.get("/api/v1/results", {"measured_at": "2026-01-31T12:00:00+01:00"}).status_code == 200


def test_a_number_is_no_end_of_a_booking():
    with pytest.raises(ValidationError, match=r"ends_at\s+Input should be a date and time"):
        ExtensionIn.model_validate({"ends_at": 1900000000})
