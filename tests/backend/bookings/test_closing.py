import json
from io import BytesIO
from zipfile import ZipFile

import pytest
from allauth.account.models import EmailAddress

from backend.accounts import audit
from backend.accounts.models import User
from backend.bookings.holds import holds
from backend.bookings.models import Booking
from backend.bookings.services import book, cancel, close_due_bookings, extend, remind_of_bookings
from backend.inventory.models import Device, Errand
from backend.inventory.needs import Equipment
from backend.jobs.leases.claims import claim_next
from backend.jobs.scheduler.sweep import sweep
from backend.submissions.people.deletion import delete_account
from backend.submissions.people.export import zipped_data
from tests.support.bookings import in_hours, make_booking
from tests.support.pages import make_job
from tests.support.records import make_device, make_testbed, make_user
from tests.support.regressions import make_build, make_subscription

pytestmark = pytest.mark.django_db


@pytest.fixture
def owner():
    user = make_user()
    EmailAddress.objects.create(user=user, email="owner@example.org", verified=True, primary=True)
    return user


@pytest.fixture
def mails(django_capture_on_commit_callbacks, mailoutbox):
    def sent_by(*actions):
        mailoutbox.clear()
        with django_capture_on_commit_callbacks(execute=True):
            for action in actions:
                action()
        return list(mailoutbox)

    return sent_by


def state_of(row):
    row.refresh_from_db()
    return row.state


def test_after_expiry_the_cleaning_comes_before_the_waiting_job():
    testbed = make_testbed()
    booking, job = make_booking([testbed.router], -2, -0.001), make_job(testbed)
    assert claim_next() is None
    close_due_bookings(), close_due_bookings()
    assert (holds(Equipment()), state_of(testbed.router), state_of(testbed.server)) == ([], "dirty", "ready")
    assert [each.action for each in audit.trail(booking)] == ["expired"]
    assert claim_next() is None
    sweep()
    assert claim_next().work.kind == Errand.Kind.CLEAN
    assert state_of(job) == "queued"


def test_bookings_that_are_not_due_are_left():
    device = make_device()
    bookings = [make_booking([device]), make_booking([device], 2, 3)]
    close_due_bookings()
    assert [state_of(each) for each in (*bookings, device)] == ["running", "upcoming", "ready"]


def test_cancelling_leaves_the_device_ready_and_ending_early_does_not(owner, mails):
    device = make_device()
    running, later = make_booking([device], owner=owner), make_booking([device], 2, 3, owner=owner)
    assert mails(lambda: cancel(later, owner)) == []
    assert (later.state, state_of(device)) == ("cancelled", "ready")
    cancel(running, owner)
    assert (running.state, state_of(device)) == ("ended", "dirty")
    assert book(make_user(), [device], purpose="Next", ends_at=in_hours(3)).state == "running"


def test_an_operators_cancelling_is_mailed_once_with_its_reason(owner, mails):
    booking, operator = make_booking([make_device()], owner=owner), make_user(is_operator=True)
    [mail] = mails(*[lambda: cancel(booking, operator, "The rack moves.")] * 2)
    assert mail.subject.endswith(f"{booking} was ended early")
    assert "By an operator. The rack moves.\nStop work" in mail.body
    assert [(each.actor, each.action) for each in audit.trail(booking)] == [(operator, "ended early")]


@pytest.mark.parametrize("state", ["quarantined", "maintenance", "retired"])
def test_a_device_that_is_out_of_service_stays_so(state):
    device = make_device(state=state)
    make_booking([device], -2, -1)
    close_due_bookings()
    assert (state_of(device), device.retired_dirty) == (state, state == "retired")


def test_the_other_namespaces_of_the_host_are_cleaned_too():
    one, other = (make_device(port=22, namespace=name) for name in ("one", "other"))
    make_booking([one], -2, -1)
    close_due_bookings()
    assert state_of(other) == "dirty"


def test_no_cleaning_disturbs_the_next_of_two_bookings_in_a_row():
    device = make_device()
    first = make_booking([device], -2, -0.001)
    second = make_booking([device], starts_at=first.ends_at)
    close_due_bookings(), sweep()
    assert claim_next() is None
    cancel(second, second.owner), sweep()
    assert claim_next().work.kind == Errand.Kind.CLEAN


@pytest.mark.parametrize("is_flashable", [True, False])
@pytest.mark.parametrize("state", ["ready", "quarantined"])
def test_a_pinned_router_owes_a_return_if_it_may_be_flashed(is_flashable, state):
    image = make_build(make_subscription()).image
    router = make_device(pinned_image=image, is_flashable=is_flashable, state=state)
    plain = make_device(is_flashable=True)
    make_booking([router, plain], -2, -1)
    close_due_bookings()
    assert list(Device.objects.filter(owes_return=True)) == ([router] if is_flashable else [])


@pytest.mark.parametrize("change", [{"is_lab_member": False}, {"is_active": False}, None])
def test_bookings_end_with_their_owners_membership_or_account(change, owner):
    device = make_device()
    running, later = make_booking([device], owner=owner), make_booking([device], 2, 3, owner=owner)
    kept = make_booking([device], 4, 5, owner=make_user(is_lab_member=False, is_operator=True))
    if change:
        User.objects.filter(pk=owner.pk).update(**change)
    else:
        delete_account(owner, withdraw_results=False)
    close_due_bookings()
    assert [state_of(each) for each in (running, later, kept, device)] == [
        "ended",
        "cancelled",
        "upcoming",
        "dirty",
    ]


def test_the_account_export_lists_bookings(owner):
    make_booking([make_device()], owner=owner, purpose="Mine"), make_booking([make_device()])
    account = json.loads(ZipFile(BytesIO(b"".join(zipped_data(owner)))).read("account.json"))
    assert [each["purpose"] for each in account["bookings"]] == ["Mine"]


@pytest.mark.parametrize("fate", ["retired", "deleted"])
def test_a_device_that_goes_leaves_its_bookings(fate, owner, mails):
    going, staying = make_device(), make_device()
    both, alone = make_booking([going, staying], owner=owner), make_booking([going], 2, 3, owner=owner)
    row = Device.objects.filter(pk=going.pk)
    remove = row.delete if fate == "deleted" else lambda: row.update(state="retired")
    sent = mails(remove, close_due_bookings, close_due_bookings)
    assert [f"{going} was {fate}." in each.body for each in sent] == [True, True]
    assert (state_of(both), list(both.devices.all()), state_of(alone)) == ("running", [staying], "cancelled")
    assert not row.filter(retired_dirty=False).exists()


def test_each_reminder_is_sent_once_and_again_for_a_new_end(owner, mails):
    def reminders(**times):
        Booking.objects.update(**times)
        return [each.subject.split()[3] for each in mails(remind_of_bookings, remind_of_bookings)]

    booking = book(owner, [make_device()], purpose="Test", starts_at=in_hours(1), ends_at=in_hours(2))
    assert reminders(starts_at=in_hours(0.3)) == []
    assert reminders(starts_at=in_hours(0.2)) == ["starts"]
    assert reminders(starts_at=in_hours(-1)) == []
    assert reminders(ends_at=in_hours(0.2)) == ["ends"]
    extend(booking, in_hours(1), owner)
    assert reminders(ends_at=in_hours(0.2)) == ["ends"]


def test_no_reminder_for_what_was_just_booked_or_was_cancelled(owner, mails):
    book(owner, [make_device()], purpose="Test", ends_at=in_hours(2))
    cancel(make_booking([make_device()], 0.1, 2, owner=owner), owner)
    assert mails(remind_of_bookings) == []
