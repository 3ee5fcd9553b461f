"""Keeps a testbed's baselines, and acts on a drop."""

import hashlib
import json

from backend.bench.devices.inspection.baselines import Rates, Usual
from backend.bench.devices.inspection.findings import HealthFinding, worst
from backend.health.services import problems
from backend.health.services.inspections import IN_USE
from backend.inventory.errands import start_errand
from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.inventory.services.devices import quarantine


def conditions_of(testbed: Testbed) -> str:
    """Equal for baselines that can be compared. A server's update is one of the things that they watch."""
    router = Device.objects.get(pk=testbed.router_id)
    wiring = [
        [testbed.places[place].pk for place in PLACES if place in testbed.places],
        [list(map(str, cable)) for cable in testbed.to_bench().cables],
        [testbed.client_on_wifi, testbed.link_speed_bps, router.model_id, router.firmware_id],
    ]
    return hashlib.sha256(json.dumps(wiring).encode()).hexdigest()


def usual_of(testbed: Testbed) -> Usual:
    rows = testbed.checks.filter(conditions=conditions_of(testbed), is_usual=True)
    earlier = [
        {"upload": up, "download": down} for up, down in rows.values_list("upload_bps", "download_bps")
    ]
    router = Device.objects.get(pk=testbed.router_id).probed
    is_steady = bool(router and not router.virtual and not testbed.client_on_wifi)
    return Usual(earlier, is_steady)  # type: ignore[arg-type]


def record(errand: Errand, testbed: Testbed, findings: list[HealthFinding], rates: Rates) -> None:
    """With no rates, it could not be measured. In the transaction that ends the errand."""
    problems.store_check(
        errand,
        findings,
        upload_bps=rates.get("upload"),
        download_bps=rates.get("download"),
        conditions=conditions_of(testbed),
        is_usual=worst(findings) == "ok",
    )
    problems.update_problems(testbed, findings, is_complete=bool(rates), is_confirmed=bool(rates))
    devices = Device.objects.filter(pk__in=[each.pk for each in testbed.places.values()])
    if lasting := [problems.describe(each) for each in findings if each.quarantines]:
        # The router alone: that stops this testbed, and not the others that share its server.
        for router in devices.filter(pk=testbed.router_id, state__in=IN_USE):
            quarantine(router, "\n".join([f"The testbed {testbed} has slowed down.", *lasting]))
    if worst(findings) != "ok":
        for device in devices.filter(state=Device.State.READY):
            start_errand(Errand.Kind.INSPECT, device=device)
