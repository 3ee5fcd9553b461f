from datetime import timedelta, timezone
from itertools import count

import pytest

from backend.accounts import audit
from backend.bench.errors import UserError
from backend.bookings import limits
from backend.bookings.holds import holds
from backend.bookings.models import Booking
from backend.bookings.services import book, cancel, extend
from backend.inventory.needs import Equipment
from tests.support.bookings import in_hours, make_booking
from tests.support.records import make_device, make_testbed, make_user
from tests.support.threads import all_at_once

pytestmark = pytest.mark.django_db


def at(hours):
    """Counted from next Monday's midnight."""
    return limits.week_of(in_hours(0)) + timedelta(weeks=1, hours=hours)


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
    assert limits.booked_s(user, at(168)) == 3 * 3600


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
