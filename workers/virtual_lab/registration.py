"""Enters the virtual lab in the inventory, where it is a testbed like any other, and shows its status."""

import asyncio
import logging
from itertools import chain, count

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import F, Q

from backend.accounts.models import User
from backend.bench import needs
from backend.bench.devices import testbeds
from backend.bench.errors import UserError
from backend.bench.measure.requirements import installable
from backend.common.installation.presets import presets
from backend.inventory.errands import InstallRequest, start_errand
from backend.inventory.models import MAIN_SITE, PLACES, Device, Errand, Resource, Testbed, VirtualLabStatus
from backend.inventory.models.lab import CABLES
from backend.inventory.services.keys import lab_private_key
from backend.inventory.services.virtual_lab import announce
from backend.inventory.states import confirm
from backend.jobs.models import Job
from backend.jobs.services import queue_job
from workers.engine.observer import Observer
from workers.engine.probe import probe_access

SHARED_HOST = "virtual-lab-host"
FIRST_PLAN = "first"
State = VirtualLabStatus.State

logger = logging.getLogger(__name__)


def first_install(wiring: testbeds.Testbed) -> InstallRequest | None:
    """What a user's image lacks for the first job. A guest has no way out, so all its feeds are relayed."""
    key = lab_private_key()
    facts = {place: asyncio.run(probe_access(each, key, Observer())) for place, each in wiring.places.items()}
    lacking = installable(presets()[FIRST_PLAN], facts).get("router", [])
    packages = needs.packages_for(lacking, facts["router"])
    return InstallRequest(packages=packages, relay_feeds=facts["router"].feeds) if packages else None


@transaction.atomic
def register(wiring: testbeds.Testbed, install: InstallRequest | None = None) -> Job | None:
    """Add what is missing, and update how the guests are reached. Return the first job, if this start queued it."""
    status = VirtualLabStatus.objects.select_for_update().get()
    known = _known_devices(status.testbed, wiring)
    # One guest may now have the port that another had, and no two rows may agree even for a moment.
    Device.objects.filter(pk__in=[each.pk for each in known.values()]).update(address=F("name"))
    devices = {place: _register_device(known.get(place), access) for place, access in wiring.places.items()}
    testbed = status.testbed or devices["router"].testbeds_as_router.first() or _add_testbed(wiring, devices)
    # A stated speed is an operator's edit, until the link is shaped differently.
    if wiring.link_speed_bps != status.link_speed_bps:
        testbed.link_speed_bps = status.link_speed_bps = wiring.link_speed_bps
        testbed.save(update_fields=["link_speed_bps"])

    in_service = [device for device in devices.values() if device.state != Device.State.RETIRED]
    for device in in_service:
        start_errand(Errand.Kind.PROBE, device)
    if install and devices["router"].state == Device.State.READY:
        start_errand(Errand.Kind.INSTALL, devices["router"], request=install.model_dump())
    job = None
    if not status.first_job_queued and len(in_service) == len(devices):
        operator = User.objects.filter(is_operator=True, is_active=True).order_by("id").first()
        job = queue_job(Testbed.objects.get(pk=testbed.pk), presets()[FIRST_PLAN], operator)
    status.testbed, status.first_job_queued = testbed, True
    status.save()
    return job


def _known_devices(testbed: Testbed | None, wiring: testbeds.Testbed) -> dict[testbeds.Place, Device]:
    """An operator may have renamed a guest, or deleted it and added it again. Its port changes with each start."""
    wired = testbed.places if testbed else {}
    keys = [each.host_key for each in wiring.places.values()]
    if Device.objects.filter(host_key__in=keys).exists():
        # The guests have kept their keys, so one with another is a machine that an operator put in their place.
        wired = {place: each for place, each in wired.items() if each.host_key in ("", *keys)}
    known: dict[testbeds.Place, Device] = {}
    for place, access in wiring.places.items():
        # The guest's last port is that of the rows that have its key.
        ports = [access.port, *Device.objects.filter(host_key=access.host_key).values_list("port", flat=True)]
        is_unconfirmed = Q(
            host_key="", site=MAIN_SITE, address=access.address, port__in=ports, jump_address=""
        )
        is_same = (Q(host_key=access.host_key) | is_unconfirmed) & Q(namespace=access.namespace or "")
        # With a new home folder, the guests have new keys.
        is_named = (Q(name=access.name) | Q(pk=wired[place].pk if place in wired else 0)) & (
            Q(address=access.address) | Q(model__virtual=True)
        )
        found = (
            Device.objects.select_for_update(of=["self"], no_key=True)
            .filter(is_same | is_named)
            .exclude(pk__in=[each.pk for each in known.values()])
        )
        ranks = {
            each: (
                each.state != Device.State.RETIRED,
                each.host_key == access.host_key and each.namespace == (access.namespace or ""),
                each == wired.get(place),
                each.name == access.name,
            )
            for each in found
        }
        if ranks:
            known[place] = max(ranks, key=ranks.__getitem__)
    return known


def _register_device(known: Device | None, access: testbeds.Access) -> Device:
    device = known or Device(name=_free_name(Device, str(access.name)))
    device.address, device.port, device.namespace = access.address, access.port, access.namespace or ""
    device.user, device.host_key = access.user, access.host_key or ""
    device.key_set = ""  # a guest starts with the current key alone, even in the middle of a change
    twins = Device.objects.filter(**device.host, namespace=device.namespace).exclude(pk=device.pk or 0)
    if device.state != Device.State.RETIRED and (twin := twins.exclude(state=Device.State.RETIRED).first()):
        raise UserError(f"The device {twin} has the address and port of {device}. Edit, retire or delete it.")
    device.save(
        update_fields=["address", "port", "namespace", "user", "host_key", "key_set"] if known else None
    )
    # The lab made the host keys itself and has just logged in, so no operator needs to confirm them.
    confirm(device)
    return device


def _free_name(table: type[Device | Testbed], name: str) -> str:
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(each for each in names if not table.objects.filter(name=each).exists())


def _add_testbed(wiring: testbeds.Testbed, devices: dict[testbeds.Place, Device]) -> Testbed:
    testbed = Testbed(name=_free_name(Testbed, wiring.name))
    for place in PLACES:
        setattr(testbed, place, devices.get(place))
    for fields, cable in zip(CABLES, wiring.cables, strict=True):
        setattr(testbed, fields[cable.near], str(cable.near_address))
        setattr(testbed, fields[cable.far], str(cable.far_address))
    testbed.link_speed_bps = wiring.link_speed_bps
    testbed.save()
    testbed.resources.add(Resource.objects.get_or_create(name=SHARED_HOST)[0])
    return testbed


class StatusBoard:
    """Outlasts a restart of the database, which is no reason to stop a build or the guests."""

    def __init__(self) -> None:
        self._status = (State.STOPPED, "", 0)
        self._is_stored = False

    def show(self, state: VirtualLabStatus.State, message: str, percent: int) -> None:
        if message != self._status[1]:
            print(" ".join(message.split()), flush=True)
        if (state, message, percent) != self._status:
            self._status, self._is_stored = (state, message, percent), False
        self.keep_up()

    def keep_up(self) -> None:
        """Announce the status again if the connection that vouched for it has gone."""
        if self._is_stored and connection.is_usable():
            return
        try:
            if connection.connection and not connection.is_usable():
                connection.close()
            announce(*self._status)
            self._is_stored = True
        except (OperationalError, InterfaceError) as error:
            logger.warning("The lab's status could not be stored: %s", error)
            self._is_stored = False
            connection.close()
