"""Keeps work out of bookings."""

from dataclasses import dataclass

from django.conf import settings

from backend.bookings.holds import Hold
from backend.bookings.models import Booking
from backend.inventory.models import Errand
from backend.jobs.fairness import Member
from backend.jobs.needs import Equipment, Needs, resource_key

CLEARING_S = 20
"""To undo a set-up and let go of the devices."""
STARTING_S = 20
UPLOAD_S = 300
SHORT_ERRAND_S = 60
LONG_ERRAND_S = 300


@dataclass(frozen=True)
class Block:
    booking: Booking
    keys: frozenset[str]
    start: float
    end: float

    def admits(self, member: Member, asked_at: float) -> bool:
        """Jobs that its holder queued earlier would run into the work that they now do by hand."""
        return member is not None and member == self.booking.owner_id and asked_at >= self.start

    def reason(self, needs: Needs, now: float) -> str:
        name = next(name for key, name in needs.names.items() if key in self.keys)
        starts_at, ends_at = self.booking.starts_at, self.booking.ends_at
        until = f"until {ends_at.day} {ends_at:%b, %H:%M} UTC"
        if self.start <= now:
            return f"Waiting for {name}, which is booked {until}."
        return f"Waiting for {name}, which is booked from {starts_at:%H:%M} {until}. Too little time is left before."


class Calendar:
    def __init__(self, holds: list[Hold], equipment: Equipment) -> None:
        self._blocks = [
            Block(
                hold.booking,
                frozenset(equipment.devices[pk].key for pk in hold.device_ids & equipment.devices.keys())
                | frozenset(map(resource_key, hold.resource_ids)),
                hold.booking.starts_at.timestamp(),
                hold.booking.ends_at.timestamp(),
            )
            for hold in holds
        ]
        self._by_needs: dict[Needs, list[Block]] = {}

    def on(self, needs: Needs) -> list[Block]:
        """Earliest first."""
        if needs not in self._by_needs:
            self._by_needs[needs] = [each for each in self._blocks if not each.keys.isdisjoint(needs.names)]
        return self._by_needs[needs]

    def against_job(self, needs: Needs, member: Member, queued_at: float, until: float) -> Block | None:
        """The first booking that begins before `until`, and keeps this job out."""
        for block in self.on(needs):
            if block.start < until and not block.admits(member, queued_at):
                return block
        return None

    def against_errand(self, needs: Needs, errand: Errand, until: float) -> Block | None:
        user = errand.requested_by
        # Settling only watches. A flash would cut off the holder, so not even an operator's gets in.
        if errand.kind in (Errand.Kind.SETTLE, Errand.Kind.POWER_ON) or (
            user and user.is_operator and errand.kind != Errand.Kind.FLASH
        ):
            return None
        blocks = (each for each in self.on(needs) if each.start < until)
        return next((each for each in blocks if user is None or each.booking.owner_id != user.pk), None)


def useful_s(left_s: float, has_image: bool) -> float:
    """The shortest gap that is worth starting a job in. A job that has just stopped for a booking never fits."""
    flash_s = UPLOAD_S + settings.FLASH_TIMEOUT_S if has_image else 0
    return float(STARTING_S + flash_s + min(left_s, settings.SHORTEST_TURN_S) + CLEARING_S)


def errand_s(errand: Errand) -> float:
    if errand.kind == Errand.Kind.FLASH:
        return float(UPLOAD_S + settings.FLASH_TIMEOUT_S)
    return LONG_ERRAND_S if errand.testbed_id or errand.disturbs_neighbours else SHORT_ERRAND_S
