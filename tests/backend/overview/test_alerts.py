import pytest
from allauth.account.models import EmailAddress

from backend.accounts import audit
from backend.inventory.services.devices import quarantine, quarantine_by_hand
from backend.notifications.models import Alert
from backend.notifications.outbox import deliver_due
from tests.support.mail_server import MailServer
from tests.support.records import make_device, make_user
from tests.support.walking import by_session, by_token

pytestmark = pytest.mark.django_db


@pytest.fixture
def operator():
    return make_user(is_operator=True)


def alert(name):
    quarantine(make_device(name=name), "It does not answer.\n\nNo route to <b>198.18.0.9</b>.")
    return Alert.objects.first()


def test_an_alert_stays_until_an_operator_acknowledges_it(operator):
    browser, member = by_session(operator), by_session(make_user())
    first = alert("attic")
    assert "&lt;b&gt;198.18.0.9" in browser.get("/lab/").text
    seen = member.get("/lab/").text
    assert ("attic is quarantined" in seen, "198.18.0.9" in seen) == (True, False)
    assert member.post("/lab/acknowledge/", {"ids": first.pk}).status_code == 403
    alert("cellar")
    for _ in range(2):
        page = browser.post("/lab/acknowledge/", {"ids": f"{first.pk} x {'9' * 30}"}, follow=True).text
    assert ("attic is quarantined" in page, "cellar is quarantined" in page) == (False, True)
    assert [each.actor for each in audit.trail(first)] == [operator]


def test_the_api_lists_and_acknowledges(operator):
    program, ids = by_token(operator), [alert(f"device {n}").pk for n in range(22)]
    lab = program.get("/api/v1/lab").json()
    assert (lab["alert_count"], [each["id"] for each in lab["alerts"]]) == (22, ids[:1:-1])
    answer = program.post("/api/v1/lab/alerts/acknowledge", {"ids": ids[1:]}, "application/json")
    assert answer.json() == {"count": 21}
    assert [each["title"] for each in program.get("/api/v1/lab").json()["alerts"]] == [
        "device 0 is quarantined"
    ]


def test_whoever_quarantines_by_hand_has_seen_it(operator):
    quarantine_by_hand(make_device(), "It smells.", operator)
    assert Alert.objects.get().acknowledged_at


def test_an_operators_board_is_not_sent_again_while_nothing_changes(operator):
    alert("attic")
    browser = by_session(operator)
    assert (
        browser.get("/lab/live/", {"seen": browser.get("/lab/").context["board"].digest}).status_code == 204
    )


def test_the_page_says_why_no_operator_can_be_mailed(operator, settings):
    def problems():
        return " ".join(by_session(operator).get("/api/v1/lab").json()["mail_problems"])

    assert "TUNNELBENCH_EMAIL_URL" in problems()
    MailServer().use(settings)
    assert "add an address under Account" in by_session(operator).get("/lab/").text
    address = EmailAddress.objects.create(user=operator, email="olga@lab.test", primary=True)
    assert "No operator has a verified mail address" in problems()
    address.set_verified()
    assert problems() == ""
    alert("attic")
    deliver_due()
    assert "ConnectionRefusedError" in problems()
