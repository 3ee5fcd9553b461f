"""Making, extending and ending bookings."""

import json
from datetime import timedelta, timezone
from io import BytesIO
from itertools import count
from zipfile import ZipFile

import pytest
from allauth.account.models import EmailAddress

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bookings import services
from backend.bookings.holds import holds
from backend.bookings.models import Booking
from backend.bookings.services import book, cancel, close_due_bookings, extend, remind_of_bookings
from backend.inventory.models import Device, Errand
from backend.inventory.needs import Equipment
from backend.inventory.states import confirm
from backend.jobs.leases import claim_next
from backend.jobs.scheduler.sweep import sweep
from backend.submissions.people.services import delete_account, zipped_data
from tests.support.bookings import in_hours, make_booking
from tests.support.pages import make_job
from tests.support.records import make_device, make_testbed, make_user
from tests.support.regressions import make_build, make_subscription
from tests.support.threads import all_at_once

pytestmark = pytest.mark.django_db


def at(hours):
    """Counted from next Monday's midnight."""
    return services.week_of(in_hours(0)) + timedelta(weeks=1, hours=hours)


def reserve(device, start, end, user=None):
    return book(user or make_user(), [device], purpose="Test", starts_at=at(start), ends_at=at(end))


def test_a_testbed_is_booked_with_all_of_its_devices():
    testbed, extra, user = make_testbed(), make_device(), make_user()
    booking = book(user, [extra, testbed.router], testbed=testbed, purpose="Test", ends_at=in_hours(1))
    assert set(booking.devices.all()) == {extra, *testbed.places.values()}
    assert booking.state == "running"
    assert [(each.actor, each.action) for each in audit.trail(booking)] == [(user, "booked")]


@pytest.mark.parametrize(("start", "end"), [(9, 11), (11, 13), (10, 12), (9, 13), (10.5, 11)])
def test_an_overlap_is_refused_and_names_the_holder(start, end):
    device = make_device()
    reserve(device, 10, 12, make_user(username="ada"))
    with pytest.raises(UserError, match=f"{device}: already booked by ada, Mon .* 10:00 to 12:00 UTC"):
        reserve(device, start, end, make_user(is_operator=True))


def test_bookings_may_touch_and_may_take_the_time_of_a_cancelled_one():
    device = make_device()
    middle = reserve(device, 10, 12)
    reserve(device, 8, 10), reserve(device, 12, 14)
    cancel(middle, middle.owner)
    reserve(device, 10, 12)
    assert Booking.objects.open().count() == 3


def test_namespaces_of_one_host_and_a_shared_switch_are_held_but_may_be_booked():
    one, other = (make_device(port=22, namespace=name) for name in ("one", "other"))
    elsewhere = make_device(port=22, namespace="one", jump_address="127.0.0.2")
    testbed = make_testbed(server=other, resources=["switch"])
    reserve(one, 10, 12)
    [hold] = holds(Equipment())
    assert hold.device_ids == {one.pk, other.pk}
    assert hold.resource_ids == {testbed.resources.get().pk}
    for device in (other, elsewhere, testbed.router):
        reserve(device, 10, 12)
    assert len(holds(Equipment())) == 4


@pytest.mark.parametrize(
    ("start", "end", "words"),
    [
        (-1, 1, "in the past"),
        (2, 1, "must be after the start"),
        (-0.1, -0.05, "must be after the start"),
        (1, 1.1, "at least 10 minutes"),
        (1, 9.1, "8 h at most"),
        (29 * 24, 29 * 24 + 1, "within 28 days"),
        (1, 400 * 24, "within a year"),
    ],
)
def test_times_that_break_a_rule(start, end, words):
    with pytest.raises(UserError, match=words):
        book(make_user(), [make_device()], purpose="Test", starts_at=in_hours(start), ends_at=in_hours(end))
    assert not Booking.objects.exists()


def test_a_start_that_has_just_passed_means_now():
    before = in_hours(0)
    booking = book(
        make_user(), [make_device()], purpose="Test", starts_at=in_hours(-0.1), ends_at=in_hours(1)
    )
    assert booking.starts_at >= before


@pytest.mark.parametrize(("state", "words"), [("new", "not confirmed"), ("retired", "is retired")])
def test_a_device_out_of_service_is_refused(state, words):
    with pytest.raises(UserError, match=words):
        reserve(make_device(state=state), 1, 2)


def test_weekly_hours_are_split_at_mondays_midnight_in_utc(settings):
    settings.BOOKING_WEEKLY_HOURS = 4
    user, device = make_user(), make_device()
    reserve(device, 165, 171, user)
    reserve(device, 1, 2, user)
    with pytest.raises(UserError, match="4 h a week, and your other bookings take 4 h 0 min"):
        reserve(device, 3, 4, user)
    starts_at = at(172).astimezone(timezone(timedelta(hours=-10)))
    with pytest.raises(UserError, match="take 3 h 0 min"):
        book(user, [device], purpose="Test", starts_at=starts_at, ends_at=at(174))
    cancel(reserve(device, 172, 173, user), user)
    assert services.booked_s(user, at(168)) == 3 * 3600


def test_operators_have_no_limits():
    booking = reserve(make_device(), 60 * 24, 90 * 24, make_user(is_operator=True))
    assert booking.ends_at - booking.starts_at == timedelta(days=30)


def test_an_extension_keeps_the_rules(settings):
    settings.BOOKING_WEEKLY_HOURS = 8
    device = make_device()
    booking = reserve(device, 1, 6)
    reserve(device, 12, 13)
    for end, words in ((5, "must be later"), (10, "8 h at most"), (12.5, "already booked")):
        with pytest.raises(UserError, match=words):
            extend(booking, at(end), booking.owner)
    assert booking.ends_at == at(6)
    extend(booking, at(9), booking.owner)
    extend(booking, at(12), make_user(is_operator=True))
    assert booking.ends_at == at(12)


def test_a_booking_that_ran_out_cannot_be_extended_before_it_is_closed():
    booking = make_booking([make_device()], -2, -0.001)
    with pytest.raises(UserError, match="is over"):
        extend(booking, in_hours(1), booking.owner)


def winners(action):
    numbers = count()

    def attempt():
        try:
            action(next(numbers))
        except UserError:
            return False
        return True

    return sum(all_at_once(attempt, 6))


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_of_racing_requests_one_wins(settings):
    device = make_device()
    assert winners(lambda number: reserve(device, 1, 2 + number)) == 1

    first = reserve(device, 20, 21)
    assert winners(lambda n: reserve(device, 21, 22) if n else extend(first, at(22), first.owner)) == 1

    settings.BOOKING_WEEKLY_HOURS, user = 1, make_user()
    assert winners(lambda _: reserve(make_device(), 1, 2, user)) == 1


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


def test_a_device_that_was_edited_during_its_booking_is_cleaned_once_it_is_confirmed():
    device = make_device(state="new")
    make_booking([device], -2, -1)
    close_due_bookings()
    assert state_of(device) == "new"
    confirm(device)
    assert (state_of(device), device.retired_dirty) == ("dirty", False)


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
