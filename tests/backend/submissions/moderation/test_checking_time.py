import pytest

from backend.bench.uploads import limits
from tests.support.costly_uploads import RELEASE
from tests.support.submitting import contributor, sent_by

pytestmark = pytest.mark.django_db


def test_output_that_takes_too_long_to_check_waits_for_a_moderator(monkeypatch, settings):
    settings.REVIEW_FIRST_SUBMISSION = False
    monkeypatch.setattr(limits, "CHECKING_CPU_S", -1)

    sent = sent_by(contributor(), (RELEASE / "measured-report.json").read_bytes())

    assert sent.state == "held"
    assert "Its raw output is too long to be checked against its figures." in [
        each["text"] for each in sent.holds
    ]
