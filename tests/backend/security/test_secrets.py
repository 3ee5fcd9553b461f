"""Marked values in every private place, and a search of all that others can get."""

import gzip
import html
import io
import re
import zipfile
from urllib.parse import quote

import pytest
from django.apps import apps
from django.db.models import TextField, Value
from django.db.models.functions import Concat
from django.urls import reverse
from django.utils import timezone

from backend.bench.devices.testbeds import fingerprint
from backend.bench.uploads.redaction import redact
from backend.bookings.models import Booking
from backend.health.models import Plug, RecoveryStep
from backend.health.power.tasmota import Tasmota
from backend.inventory.models import Device, VirtualLabStatus, Worker
from backend.inventory.services.keys import cipher
from backend.jobs.models import Job, LogLine
from backend.notifications.models import Alert, Delivery
from backend.regressions.alerts.announcements import announce
from backend.results.models import Result, Trial
from tests.support.pages import FEED, MANAGEMENT_ADDRESS, public_key
from tests.support.records import NOON
from tests.support.routes import WEBHOOK, whole_site
from tests.support.walking import all_routes, by_session, user_in

pytestmark = pytest.mark.slow
# Free text that may quote an address or a key. Each field gets its own name as a mark.
FOR_MEMBERS = [
    "jobs.Job.message",
    "jobs.LogLine.text",
    "jobs.LogLine.output",
    "inventory.Device.name",
    "inventory.Testbed.name",
    "inventory.Resource.name",
    "bookings.Booking.purpose",
    "regressions.Subscription.message",
    "regressions.Night.message",
    "regressions.Build.message",
    "inventory.Device.notes",
    "inventory.Device.state_reason",
    "inventory.Worker.name",
    "notifications.Alert.title",
]
FOR_OPERATORS = [
    "inventory.Errand.message",
    "inventory.Errand.log",
    "inventory.VirtualLabStatus.message",
    "notifications.Delivery.problem",
    "notifications.Alert.text",
    "health.RecoveryStep.detail",
]
PLUG, PLUG_PASSWORD = "plug.lab.invalid", "plug-password"
JUMP = {"jump_address": "jump.lab.invalid", "jump_user": "jump-user", "jump_host_key": public_key(2)}
KEYS = [public_key(each) for each in (1, 2, 9)]
OPERATORS_ONLY = [
    *(MANAGEMENT_ADDRESS, "198.18.2.1", FEED, WEBHOOK, "lab-user", "lab-namespace", *JUMP.values()),
    *KEYS,
    *map(fingerprint, KEYS),
    *FOR_OPERATORS,
    PLUG,
]
NEVER_SHOWN = [PLUG_PASSWORD, "never read by a page"]


def marked_site(user):
    lab = whole_site(author=user)
    Device.objects.update(user="lab-user", namespace="lab-namespace", **JUMP)
    Job.objects.filter(pk=lab.regression.first_after.runs.get().job_id).update(state="failed")
    Booking.objects.update(owner=lab.member)  # or it is the reader's own
    VirtualLabStatus.objects.create(state="failed")
    Delivery.objects.create(webhook=lab.webhook, body="never read by a page")
    Alert.objects.create(path="/lab/")
    RecoveryStep.objects.create(device=lab.router, action="reboot", outcome="failed")
    Worker.objects.create(name="one", site="main", slots=1, started_at=NOON, seen_at=timezone.now())
    outlet = Tasmota(url=f"http://{PLUG}", password=PLUG_PASSWORD)
    Plug.objects.create(
        device=lab.router,
        kind="tasmota",
        encrypted_outlet=cipher().encrypt(outlet.model_dump_json().encode()),
    )
    for name in FOR_MEMBERS + FOR_OPERATORS:
        label, _, field = name.rpartition(".")
        marked = Concat(field, Value(f" {name}"), output_field=TextField())
        assert apps.get_model(label).objects.update(**{field: marked}), name
    # As release 0.1.0 logged them, and as operators still read them.
    access = " ".join([MANAGEMENT_ADDRESS, "198.18.2.1", FEED, "lab-user", "lab-namespace", *JUMP.values()])
    logged = Value(" ".join(["", access, *KEYS, *map(fingerprint, KEYS)]))
    for table, field in ((Job, "message"), (LogLine, "text"), (LogLine, "output")):
        table.objects.update(**{field: Concat(field, logged, output_field=TextField())})
    # As the engine stores what a device said.
    said = f"sudo: unable to resolve host {JUMP['jump_address']} from {MANAGEMENT_ADDRESS} to 198.18.2.1"
    public = redact(said, {"router": lab.router.probed})
    Result.objects.filter(status="failed").update(message=public)
    Trial.objects.update(raw_output=public)
    # It is worded once, so it must be made after the marks.
    lab.regression.announcements.all().delete()
    announce(lab.regression, "confirmed")
    return lab


def text_of(response):
    body = b"".join(response)
    if response.get("Content-Type") == "application/gzip":
        body = gzip.decompress(body)
    if response.get("Content-Type") == "application/zip":
        archive = zipfile.ZipFile(io.BytesIO(body))
        body = b"".join(map(archive.read, archive.namelist()))
    return str(response.headers) + body.decode(errors="replace")


def marks_seen_by(role, marks):
    """Each mark that shows, with the addresses at which it does. Refusals and errors are searched too."""
    user = user_in(role)
    lab, client, seen = marked_site(user), by_session(user), {}
    models, tunnels = (
        f"?model={lab.model.pk}&model={lab.regression.model_id}",
        "&tunnel=none&tunnel=wireguard",
    )
    queue = [f"/compare/{models}", f"/api/v1/compare{models}", f"/compare/{models}{tunnels}"]
    queue += [reverse(name, args=[pk]) for name in ("result", "api:get_result") for pk in _results(lab)]
    queue += [
        each.url(lab) for each in all_routes() if each.method in (None, "GET") and each.audience != "staff"
    ]
    for url in queue:
        text = text_of(response := client.get(url))
        if response.status_code == 200 and "?" not in url:
            exports = {
                html.unescape(each) for each in re.findall(r'href="[^"?]*(\?[^"]*format=[^"]*)"', text)
            }
            queue += [url + each for each in sorted(exports)]
            queue += [f"{url}?limit=x&page=x&format=x"] * (role == "stranger")
        for mark in marks:
            if mark in text or quote(mark, safe="") in text:
                seen.setdefault(mark, []).append(url)
    return seen


def _results(lab):
    failed = lab.job.job_results.get(result__status="failed")
    return [failed.result_id, lab.regression.findings.get().result_after_id]


@pytest.mark.parametrize("role", ["stranger", "contributor", "moderator"])
def test_the_public_gets_nothing_of_the_lab(role):
    assert marks_seen_by(role, FOR_MEMBERS + OPERATORS_ONLY + NEVER_SHOWN) == {}


def test_members_get_logs_and_names_but_not_the_ways_in():
    assert marks_seen_by("member", OPERATORS_ONLY + NEVER_SHOWN) == {}


def test_operators_see_every_mark_so_the_search_can_find_them():
    marks = FOR_MEMBERS + OPERATORS_ONLY
    assert marks_seen_by("operator", marks + NEVER_SHOWN).keys() == set(marks)
