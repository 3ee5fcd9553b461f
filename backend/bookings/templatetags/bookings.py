"""The panel of bookings on the pages of devices and testbeds, whose app knows nothing of them."""

from django import template

from backend.bookings.models import Booking
from backend.inventory.models import Device, Testbed

SHOWN = 10

register = template.Library()


@register.inclusion_tag("bookings/panel.html")
def booking_panel(subject: Device | Testbed) -> dict[str, object]:
    is_testbed = isinstance(subject, Testbed)
    devices = list(subject.places.values()) if isinstance(subject, Testbed) else [subject]
    return {
        "bookings": list(Booking.objects.open().filter(devices__in=devices).distinct().in_full()[:SHOWN]),
        "is_bookable": all(each.state not in (Device.State.NEW, Device.State.RETIRED) for each in devices),
        "query": f"{'testbed' if is_testbed else 'devices'}={subject.pk}",
        "testbed": subject if is_testbed else None,
    }
