"""Keeps work out of bookings."""

from django.conf import settings

from backend.bookings.holds import Hold, holds
from backend.inventory.models import Errand
from backend.inventory.needs import Equipment, Needs

CLEARING_S = 20
"""To undo a set-up and let go of the devices."""
STARTING_S = 20
UPLOAD_S = 300
SHORT_ERRAND_S = 60
LONG_ERRAND_S = 300


class Calendar:
    def __init__(self, equipment: Equipment) -> None:
        self._holds = holds(equipment)
        self._by_needs: dict[Needs, list[Hold]] = {}

    def on(self, needs: Needs) -> list[Hold]:
        """Earliest first."""
        if needs not in self._by_needs:
            self._by_needs[needs] = [each for each in self._holds if not each.keys.isdisjoint(needs.names)]
        return self._by_needs[needs]

    def against_job(self, needs: Needs, until: float) -> Hold | None:
        """Not even the holder's job gets in: it would publish figures of a router that is being changed by hand."""
        return next((each for each in self.on(needs) if each.start < until), None)

    def against_errand(self, needs: Needs, errand: Errand, until: float) -> Hold | None:
        if errand.kind == Errand.Kind.BASELINE:
            return self.against_job(needs, until)  # later ones are judged by its figures
        user = errand.requested_by
        # Settling only watches. A flash would cut off the holder, so not even an operator's gets in.
        if errand.kind in (Errand.Kind.SETTLE, Errand.Kind.POWER_ON) or (
            user and user.is_operator and errand.kind != Errand.Kind.FLASH
        ):
            return None
        due = (each for each in self.on(needs) if each.start < until)
        return next((each for each in due if user is None or each.booking.owner_id != user.pk), None)


def why_booked(hold: Hold, needs: Needs, now: float) -> str:
    name = next(name for key, name in needs.names.items() if key in hold.keys)
    starts_at, ends_at = hold.booking.starts_at, hold.booking.ends_at
    until = f"until {ends_at.day} {ends_at:%b, %H:%M} UTC"
    if hold.start <= now:
        return f"Waiting for {name}, which is booked {until}."
    return (
        f"Waiting for {name}, which is booked from {starts_at:%H:%M} {until}. Too little time is left before."
    )


def useful_s(left_s: float, has_image: bool) -> float:
    """The shortest gap that is worth starting a job in. A job that has just stopped for a booking never fits."""
    flash_s = UPLOAD_S + settings.FLASH_TIMEOUT_S if has_image else 0
    return float(STARTING_S + flash_s + min(left_s, settings.SHORTEST_TURN_S) + CLEARING_S)


def errand_s(errand: Errand) -> float:
    if errand.kind == Errand.Kind.FLASH:
        return float(UPLOAD_S + settings.FLASH_TIMEOUT_S)
    return LONG_ERRAND_S if errand.testbed_id or errand.disturbs_neighbours else SHORT_ERRAND_S
