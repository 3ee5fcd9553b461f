"""Keeps a testbed's baselines, and acts on a drop."""

import hashlib
import json

from backend.bench.devices.inspection.baselines import Rates, Usual
from backend.bench.devices.inspection.findings import HealthFinding, worst
from backend.bench.errors import UserError
from backend.bench.units import format_rate
from backend.health.models import Check
from backend.health.services import problems
from backend.inventory.errands import start_errand
from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.inventory.services.devices import quarantine
from backend.inventory.states import IN_USE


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


def low_baseline(testbed: Testbed) -> Check | None:
    latest = testbed.checks.exclude(upload_bps=None).first()
    return latest if latest and not latest.is_usual else None


def accept_baseline(testbed: Testbed) -> str:
    latest = low_baseline(testbed)
    if latest is None:
        raise UserError(f"The baseline of {testbed} has not dropped, so there is nothing to accept.")
    testbed.checks.filter(conditions=latest.conditions).update(is_usual=False)
    testbed.checks.filter(pk=latest.pk).update(is_usual=True)
    testbed.problems.exclude(key="run").delete()
    return f"{format_rate(latest.upload_bps or 0)} up, {format_rate(latest.download_bps or 0)} down"
