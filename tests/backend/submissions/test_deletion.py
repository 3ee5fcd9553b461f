import re

from allauth.account.models import EmailAddress

from backend.accounts.models import AuditEntry
from backend.notifications.models import Delivery
from backend.submissions import services
from backend.submissions.models import Submission
from backend.submissions.people.services import delete_account
from tests.support.moderation import contributor, sent
from tests.support.ranking import measured


def test_a_moderators_reason_that_names_a_person_goes_with_their_account(db, settings, admin_client):
    settings.REVIEW_FIRST_SUBMISSION = True
    moderator, other = contributor(is_moderator=True), contributor()
    services.reject(sent(measured("A", 1)), by=moderator, reason="Older than a.da")
    person = contributor(username="a.da")
    for each, address in ((person, "first+x@example.org"), (other, "other@example.org")):
        EmailAddress.objects.create(user=each, email=address, verified=True, primary=True)
    services.reject(sent(measured("B", 2), author=person), by=moderator, reason="Your surname is in it.")
    published = sent(measured("C", 3), author=person)
    services.publish(published, by=moderator)
    admin_client.post(f"/admin/results/result/{published.results.get().pk}/delete/", {"post": "yes"})
    copy = sent(measured("D", 4), author=other)
    services.reject(copy, by=moderator, reason="A.DA's.\nAsk first+x@example.org, not a.da-2 or axda.")

    delete_account(person, withdraw_results=False)

    copy.refresh_from_db()
    assert copy.verdict == "[a former contributor]'s.\nAsk [a former contributor], not a.da-2 or axda."
    assert copy.verdict in Delivery.objects.get(user=other).body
    assert AuditEntry.objects.get(action="deleted").detail.endswith("by [a former contributor].")
    stored = str([list(each.objects.values()) for each in (AuditEntry, Submission, Delivery)])
    assert set(re.findall(r"(?i)(?:Older than )?a\.da(?!-)|first\+x|surname", stored)) == {"Older than a.da"}


def test_deleting_an_account_in_the_admin_forgets_its_name_too(db, settings, admin_client):
    settings.REVIEW_FIRST_SUBMISSION = True
    person, copy = contributor(username="a.da"), sent(measured("A", 1))
    services.reject(copy, by=contributor(is_moderator=True), reason="Copied from a.da")

    admin_client.post(f"/admin/accounts/user/{person.pk}/delete/", {"post": "yes"})

    copy.refresh_from_db()
    assert copy.verdict == "Copied from [a former contributor]"
