"""The API's bookings."""

from datetime import datetime
from typing import Annotated

from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Query, Router, Status
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from backend.accounts.api import MemberRequest
from backend.accounts.models import User
from backend.bench.devices.testbeds import Access
from backend.bench.schema import Strict, check_name
from backend.bookings import services
from backend.bookings.holds import handover
from backend.bookings.models import PURPOSE_LENGTH, Booking, State
from backend.common.api import Moment, Page, Paging, filled, page
from backend.inventory.api import IdOrName, Reference, find
from backend.inventory.models import Device, Testbed

Line = Annotated[
    str,
    StringConstraints(strict=True, strip_whitespace=True, min_length=1, max_length=PURPOSE_LENGTH),
    AfterValidator(check_name),
]

router = Router(tags=["bookings"])


class BookingIn(Strict):
    devices: list[IdOrName] = Field(
        default=[], max_length=200, description="A number is an id, and a string is a name"
    )
    testbed: IdOrName | None = Field(default=None, description="Adds all of its devices")
    starts_at: Moment | None = Field(default=None, description="Null means now")
    ends_at: Moment
    purpose: Line


class ExtensionIn(Strict):
    ends_at: Moment


class CancellationIn(Strict):
    reason: Line | None = None


class BookingOut(BaseModel):
    id: int
    url: str
    state: State
    owner: str | None
    purpose: str
    devices: list[Reference]
    starts_at: datetime
    ends_at: datetime
    closed_at: datetime | None
    closing_reason: str = Field(description="Why it was cancelled or ended early")


class BookingDetail(BookingOut):
    is_free: bool = Field(description="It runs, and the lab has left. Until then, never log in or cut power.")
    obstacles: list[str] = Field(description="What the lab is still doing on a running booking's devices")
    notes: list[str]
    access: list[Access] = Field(description="Only for its owner, and only of the devices that are free")


class BookingQuery(Paging):
    mine: bool = False
    device_id: int | None = None
    past: bool = Field(default=False, description="Also those that have ended or were cancelled")


@router.get("/bookings", response=Page[BookingOut])
def list_bookings(request: MemberRequest, query: Query[BookingQuery]) -> Page[BookingOut]:
    """Earliest first."""
    bookings = Booking.objects.in_full()
    if not query.past:
        bookings = bookings.open().filter(ends_at__gt=timezone.now())
    if query.mine:
        bookings = bookings.filter(owner=request.auth)
    if query.device_id is not None:
        bookings = bookings.filter(devices__in=Device.objects.filter(pk=query.device_id))
    return page(request, query, bookings, _out)


@router.post("/bookings", response={201: BookingDetail})
def create_booking(request: MemberRequest, body: BookingIn) -> Status[BookingDetail]:
    devices = [find(Device, each) for each in body.devices]
    testbed = None if body.testbed is None else find(Testbed, body.testbed)
    booking = services.book(
        request.auth, devices, testbed=testbed, **body.model_dump(exclude={"devices", "testbed"})
    )
    return Status(201, _detail(booking, request.auth))


@router.get("/bookings/{id}", response=BookingDetail)
def get_booking(request: MemberRequest, id: int) -> BookingDetail:
    return _detail(get_object_or_404(Booking, pk=id), request.auth)


@router.post("/bookings/{id}/extend", response=BookingDetail)
def extend_booking(request: MemberRequest, id: int, body: ExtensionIn) -> BookingDetail:
    booking = services.changeable(get_object_or_404(Booking, pk=id), request.auth)
    services.extend(booking, body.ends_at, request.auth)
    return _detail(booking, request.auth)


@router.post("/bookings/{id}/cancel", response=BookingDetail)
def cancel_booking(request: MemberRequest, id: int, body: CancellationIn = CancellationIn()) -> BookingDetail:  # noqa: B008
    """Ends it early if it has begun. One that is over is left as it is."""
    booking = services.changeable(get_object_or_404(Booking, pk=id), request.auth)
    services.cancel(booking, request.auth, body.reason or "")
    return _detail(booking, request.auth)


def _out(booking: Booking) -> BookingOut:
    owner = booking.owner and booking.owner.username
    return filled(BookingOut, booking, owner=owner, devices=list(booking.devices.all()))


def _detail(booking: Booking, reader: User) -> BookingDetail:
    found = handover(booking, reader)
    access = [login.device.to_access() for login in found.logins]
    return filled(BookingDetail, found, **dict(_out(booking)), access=access)
