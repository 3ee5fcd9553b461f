"""Enters the virtual lab in the inventory, where it is a testbed like any other."""

import asyncio

from django.db import transaction
from django.db.models import F

from backend.accounts.models import User
from backend.bench import needs, testbeds
from backend.bench.requirements import installable
from backend.config.presets import presets
from backend.inventory.errands import start_errand
from backend.inventory.keys import lab_private_key
from backend.inventory.models import PLACES, Device, Errand, Resource, Testbed, VirtualLabStatus
from backend.jobs.models import Job
from backend.jobs.queue import queue_job
from workers.engine.observer import Observer
from workers.engine.probe import probe_access

SHARED_HOST = "virtual-lab-host"
FIRST_PLAN = "first"

Request = dict[str, list[str]]


def first_install(wiring: testbeds.Testbed) -> Request | None:
    """What a user's image lacks for the first job. A guest has no way out, so all its feeds are relayed."""
    key = lab_private_key()
    facts = {place: asyncio.run(probe_access(each, key, Observer())) for place, each in wiring.places.items()}
    lacking = installable(presets()[FIRST_PLAN], facts).get("router", [])
    packages = needs.packages_for(lacking, facts["router"])
    return {"packages": packages, "relay_feeds": facts["router"].feeds} if packages else None


@transaction.atomic
def register(wiring: testbeds.Testbed, install: Request | None = None) -> Job | None:
    """Add or update the devices and the testbed. Return the first job, if this start queued it."""
    status = VirtualLabStatus.objects.select_for_update().get()
    known = {place: _known_device(status.testbed, place, access) for place, access in wiring.places.items()}
    # One guest may now have the port that another had, and no two rows may agree even for a moment.
    Device.objects.filter(pk__in=[each.pk for each in known.values() if each]).update(address=F("name"))
    devices = {place: _register_device(known[place], access) for place, access in wiring.places.items()}
    testbed = status.testbed or Testbed.objects.filter(name=wiring.name).first() or Testbed(name=wiring.name)
    _wire(testbed, wiring, devices)

    in_service = [device for device in devices.values() if device.state != Device.State.RETIRED]
    for device in in_service:
        start_errand(Errand.Kind.PROBE, device=device)
    if install and devices["router"].state == Device.State.READY:
        start_errand(Errand.Kind.INSTALL, device=devices["router"], request=install)
    job = None
    if not status.first_job_queued and len(in_service) == len(devices):
        operator = User.objects.filter(is_operator=True).order_by("id").first()
        job = queue_job(testbed, presets()[FIRST_PLAN], operator)
    status.testbed, status.first_job_queued = testbed, True
    status.save()
    return job


def _known_device(testbed: Testbed | None, place: testbeds.Place, access: testbeds.Access) -> Device | None:
    """An operator may have renamed it, so its place and host key count before its name."""
    device = testbed.places.get(place) if testbed else None
    if device and device.host_key == access.host_key:
        return device
    return Device.objects.filter(name=access.name).first()


def _register_device(known: Device | None, access: testbeds.Access) -> Device:
    login = {
        "address": access.address,
        "port": access.port,
        "user": access.user,
        "namespace": access.namespace or "",
        "host_key": access.host_key,
        "key_set": "",  # a guest starts with the current key alone, even in the middle of a change
    }
    device, _ = Device.objects.update_or_create(name=known.name if known else access.name, defaults=login)
    # The lab made the host keys itself and has just logged in, so there is nothing to confirm.
    if device.state == Device.State.NEW:
        device.state = Device.State.READY
        device.save(update_fields=["state"])
    return device


def _wire(testbed: Testbed, wiring: testbeds.Testbed, devices: dict[testbeds.Place, Device]) -> None:
    for place in PLACES:
        setattr(testbed, place, devices.get(place))
    router, server, client, target = wiring.router, wiring.server, wiring.client, wiring.target
    addresses = {
        "client_address": client and client.test_address,
        "router_lan_address": router.lan_address,
        "router_wan_address": router.wan_address,
        "server_address": server and server.test_address,
        "server_lan_address": server and server.lan_address,
        "target_address": target and target.test_address,
    }
    for name, address in addresses.items():
        setattr(testbed, name, str(address) if address else None)
    testbed.client_on_wifi = bool(client and client.wifi)
    testbed.link_speed_bps = wiring.link_speed_bps
    testbed.save()
    testbed.resources.add(Resource.objects.get_or_create(name=SHARED_HOST)[0])
