"""The lab's own equipment. None of this is public."""

from itertools import combinations
from typing import Any, Self, get_args

from django.db import models
from django.db.models import Case, Exists, F, OuterRef, Q, Value, When
from django.db.models.functions import Now
from django.urls import reverse

from backend.bench.devices import testbeds
from backend.bench.devices.facts import Facts
from backend.bench.documents import validate
from backend.bench.errors import UserError
from backend.bench.plans import Topology, places_of
from backend.common.installation.variables import MAIN_SITE
from backend.inventory.models.catalogue import Firmware, HardwareModel
from backend.inventory.models.images import Image

PLACES = testbeds.PLACES
HOST_FIELDS = ("site", "address", "port", "jump_address", "jump_port", "jump_namespace")
"""Devices that agree in these are one physical host and its namespaces."""
CABLES: list[dict[testbeds.Place, str]] = [
    {"client": "client_address", "router": "router_lan_address"},
    {"router": "router_wan_address", "server": "server_address"},
    {"server": "server_lan_address", "target": "target_address"},
]
"""Each cable's two ends, from the client's side: a place, and the testbed's field with its address."""
LEARNED_KEY_FIELDS = ("other_host_keys", "jump_other_host_keys")


class LabKey(models.Model):
    """An SSH key with which workers log in to every device."""

    class State(models.TextChoices):
        NEXT = "next"
        CURRENT = "current"
        FORMER = "former"

    state = models.CharField(max_length=10, choices=State, default=State.CURRENT)
    changed_at = models.DateTimeField(auto_now=True)
    public_key = models.TextField()
    encrypted_private_key = models.BinaryField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["state"], condition=~Q(state="former"), name="one_key_in_each_role"
            )
        ]

    def __str__(self) -> str:
        return testbeds.fingerprint(self.public_key)


class DeviceQuerySet(models.QuerySet["Device"]):
    def with_status(self) -> Self:
        """Adds `status`: the state, or what a device is doing. That is never stored, so no crash can leave it set."""

        def has(**conditions: object) -> Exists:
            return Exists(self.model.objects.filter(pk=OuterRef("pk"), **conditions))

        return self.annotate(
            status=Case(
                When(has(flashes__state="writing"), then=Value("flashing")),
                When(~Q(state__in=["ready", "dirty"]), then="state"),
                When(has(leases__isnull=False, leases__released_at=None), state="ready", then=Value("busy")),
                When(has(bookings__starts_at__lte=Now(), bookings__closed_at=None), then=Value("booked")),
                default="state",
            )
        )


class Device(models.Model):
    class State(models.TextChoices):
        NEW = "new", "Not yet confirmed"
        READY = "ready", "Ready"
        DIRTY = "dirty", "Dirty"
        QUARANTINED = "quarantined", "Quarantined"
        MAINTENANCE = "maintenance", "In maintenance"
        RETIRED = "retired", "Retired"

    name = models.CharField(max_length=100, unique=True)
    site = models.SlugField(default=MAIN_SITE, help_text="Only workers of this site log in to it.")
    address = models.CharField(max_length=253)
    port = models.PositiveIntegerField(default=22)
    user = models.CharField(max_length=64, default="root")
    namespace = models.CharField(max_length=64, blank=True)
    host_key = models.TextField(blank=True, help_text="Pinned once an operator has confirmed it.")
    jump_address = models.CharField(max_length=253, blank=True)
    jump_port = models.PositiveIntegerField(default=22)
    jump_user = models.CharField(max_length=64, default="root")
    jump_namespace = models.CharField(max_length=64, blank=True, default="")
    jump_host_key = models.TextField(blank=True)
    other_host_keys = models.JSONField(null=True, blank=True, help_text="Void once `host_key` changes.")
    jump_other_host_keys = models.JSONField(null=True, blank=True)
    key_missing_on = models.CharField(
        max_length=10, blank=True, default="", help_text="`device` or `jump`, if the last login showed so."
    )
    lets_anyone_in = models.BooleanField(default=False, help_text="It asked for no key and no password.")

    # Written only by `states.transition`.
    state = models.CharField(max_length=20, choices=State, default=State.NEW)
    state_reason = models.TextField(blank=True, help_text="Why it is quarantined or in maintenance.")
    # Also set on one that is new, by `states.mark_dirty`.
    retired_dirty = models.BooleanField(
        default=False, help_text="If it comes back, it must be cleaned first."
    )
    model = models.ForeignKey(HardwareModel, models.PROTECT, null=True, blank=True, related_name="devices")
    firmware = models.ForeignKey(Firmware, models.PROTECT, null=True, blank=True, related_name="devices")
    facts = models.JSONField(null=True, blank=True)
    probed_at = models.DateTimeField(null=True, blank=True)
    quarantined_at = models.DateTimeField(null=True, blank=True)
    is_flashable = models.BooleanField(default=False)
    was_flashable = models.BooleanField(
        default=False, help_text="An edit withdrew the leave to flash, and no operator has decided anew."
    )
    pinned_image = models.ForeignKey(Image, models.PROTECT, null=True, blank=True, related_name="pinned_on")
    owes_return = models.BooleanField(default=False, help_text="It is due to go back to its pinned image.")
    key_set = models.CharField(max_length=50, blank=True, help_text="Which lab keys it was last given.")
    notes = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = DeviceQuerySet.as_manager()
    status: str  # from `with_status`

    class Meta:
        ordering = ["name"]
        constraints = [
            # Two rows for one device would let two jobs lease it at once.
            models.UniqueConstraint(
                fields=[
                    "site",
                    "address",
                    "port",
                    "namespace",
                    "jump_address",
                    "jump_port",
                    "jump_namespace",
                ],
                condition=~Q(state="retired"),
                name="one_row_for_each_device",
                violation_error_message="Another device has this site, address, port, jump host and namespace.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("device", args=[self.pk])

    def lock(self) -> None:
        """Reads it anew, and keeps others from changing it until the transaction ends."""
        self.refresh_from_db(from_queryset=Device.objects.select_for_update(no_key=True))

    def update(self, **values: object) -> None:
        """Sets and stores these fields alone."""
        for name, value in values.items():
            setattr(self, name, value)
        self.save(update_fields=values)

    @property
    def host(self) -> dict[str, str | int]:
        return {name: getattr(self, name) for name in HOST_FIELDS}

    @property
    def machine(self) -> str:
        """Plugs and permissions store it, so a jump host without a namespace adds nothing at its end."""
        return " ".join(map(str, self.host.values())).rstrip()

    @property
    def probed(self) -> Facts | None:
        return Facts.model_validate(self.facts) if self.facts else None

    def require_usable(self) -> None:
        """A dirty or quarantined device passes: work can wait for its repair."""
        if self.state == self.State.NEW:
            raise UserError(
                f"The device {self.name} is not confirmed yet. "
                "An operator must confirm its host key and probe it, on its page."
            )
        if self.state == self.State.RETIRED:
            raise UserError(
                f"The device {self.name} is retired. An operator must replace it or bring it back."
            )

    def is_reached_as(self, other: "Device") -> bool:
        """Keys that were learned meanwhile are of the same machine."""
        learned: Any = {"other_host_keys": True, "jump": {"other_host_keys"}}
        return self.to_access().model_dump(exclude=learned) == other.to_access().model_dump(exclude=learned)

    def to_access(self) -> testbeds.Access:
        def login(prefix: str) -> dict[str, object]:
            return {name: getattr(self, prefix + name) or None for name in testbeds.Jump.model_fields}

        access = login("") | {"name": self.name, "jump": login("jump_") if self.jump_address else None}
        return validate(testbeds.Access, access, f"The device {self.name}")


class Resource(models.Model):
    """A switch or a physical host that several testbeds share, and that only one may load at a time."""

    name = models.CharField(max_length=100, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class TestbedQuerySet(models.QuerySet["Testbed"]):
    def with_device(self, device: Device) -> Self:
        return self.filter(Q(*((place, device) for place in PLACES), _connector=Q.OR))

    def in_service(self) -> Self:
        retired = Device.objects.filter(state=Device.State.RETIRED)
        return self.exclude(Q(*((f"{place}__in", retired) for place in PLACES), _connector=Q.OR))


def _all_set(*fields: str) -> Q:
    return Q(*((f"{name}__isnull", False) for name in fields))


class Testbed(models.Model):
    name = models.CharField(max_length=100, unique=True)
    router = models.ForeignKey(Device, models.PROTECT, related_name="testbeds_as_router")
    router_wan_address = models.GenericIPAddressField(protocol="IPv4", null=True, blank=True)
    router_lan_address = models.GenericIPAddressField(protocol="IPv4", null=True, blank=True)
    server = models.ForeignKey(
        Device, models.PROTECT, null=True, blank=True, related_name="testbeds_as_server"
    )
    server_address = models.GenericIPAddressField(protocol="IPv4", null=True, blank=True)
    server_lan_address = models.GenericIPAddressField(protocol="IPv4", null=True, blank=True)
    client = models.ForeignKey(
        Device, models.PROTECT, null=True, blank=True, related_name="testbeds_as_client"
    )
    client_address = models.GenericIPAddressField(protocol="IPv4", null=True, blank=True)
    client_on_wifi = models.BooleanField(default=False)
    target = models.ForeignKey(
        Device, models.PROTECT, null=True, blank=True, related_name="testbeds_as_target"
    )
    target_address = models.GenericIPAddressField(protocol="IPv4", null=True, blank=True)
    link_speed_bps = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="Of the slowest link. If empty, the ports' own speeds are used."
    )
    resources = models.ManyToManyField(Resource, blank=True, related_name="testbeds")
    created_at = models.DateTimeField(auto_now_add=True)

    objects = TestbedQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(
                condition=Q(*(~Q((one, F(other))) for one, other in combinations(PLACES, 2))),
                name="one_place_for_each_device",
                violation_error_message="One device cannot take two places.",
            ),
            models.CheckConstraint(
                condition=Q(server=None) | _all_set("server_address", "router_wan_address"),
                name="a_server_is_wired_to_the_router",
                violation_error_message="A server needs its address and the router's WAN address.",
            ),
            models.CheckConstraint(
                condition=Q(client=None) | _all_set("server", "client_address", "router_lan_address"),
                name="a_client_is_wired_to_the_router",
                violation_error_message="A client needs a server, its address and the router's LAN address.",
            ),
            models.CheckConstraint(
                condition=Q(target=None) | _all_set("server", "target_address", "server_lan_address"),
                name="a_target_is_wired_to_the_server",
                violation_error_message="A target needs a server, its address and the server's LAN address.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("testbed", args=[self.pk])

    @property
    def site(self) -> str:
        return self.router.site

    @property
    def places(self) -> dict[testbeds.Place, Device]:
        return {place: device for place in PLACES if (device := getattr(self, place))}

    @property
    def topologies(self) -> list[Topology]:
        """Those that it has the places for."""
        return [each for each in get_args(Topology) if self.places.keys() >= set(places_of(each))]

    def require_usable(self) -> None:
        for device in self.places.values():
            device.require_usable()
        self.to_bench()

    def require_no_paused_job(self) -> None:
        """Before a change of equipment: the job would average its saved trials with those of another set-up."""
        if job := self.jobs.filter(state="queued", job_results__isnull=False).first():
            raise UserError(
                f"{job} is half done and will resume on {self.name}, and its results cannot span two set-ups. "
                "Cancel it, or wait until it has ended."
            )

    def to_bench(self) -> testbeds.Testbed:
        """Raises UserError if the wiring makes no sense."""
        for device in self.places.values():
            # Its address would be dialled at the wrong site, where it may be another machine's.
            if device.site != self.site:
                raise UserError(
                    f"The devices of {self.name} must be at one site, but {self.router} is at {self.site} "
                    f"and {device} is at {device.site}."
                )
        addresses: dict[testbeds.Place, dict[str, object]] = {
            "router": {"wan_address": self.router_wan_address, "lan_address": self.router_lan_address},
            "server": {"test_address": self.server_address, "lan_address": self.server_lan_address},
            "client": {"test_address": self.client_address, "wifi": self.client_on_wifi},
            "target": {"test_address": self.target_address},
        }
        places: dict[str, object] = {
            place: device.to_access().model_dump() | addresses[place] for place, device in self.places.items()
        }
        whole = {"name": self.name, "link_speed_bps": self.link_speed_bps, **places}
        return validate(testbeds.Testbed, whole, f"The testbed {self.name}")


class VirtualLabStatus(models.Model):
    """One row, written by the process that runs the virtual lab, so that pages can show its progress."""

    class State(models.TextChoices):
        BUILDING = "building"
        BOOTING = "booting"
        READY = "ready"
        FAILED = "failed"
        STOPPED = "stopped"

    state = models.CharField(max_length=20, choices=State)
    message = models.TextField(blank=True)
    percent = models.PositiveSmallIntegerField(default=0)
    testbed = models.ForeignKey(Testbed, models.SET_NULL, null=True, blank=True, related_name="+")
    link_speed_bps = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="To which its link was shaped at its last start."
    )
    first_job_queued = models.BooleanField(default=False)
    updated_at = models.DateTimeField(auto_now=True)
