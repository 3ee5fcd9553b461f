"""Rows and reports for tests of the queue, the ingest and the API."""

import itertools
import os
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

from django.db import connection

from backend.accounts.models import User
from backend.bench import reports
from backend.bench.plans import Plan
from backend.inventory import models
from backend.results.ingest import ingest
from workers.launcher import roles

NOON = datetime(2026, 1, 1, 12, 0, 0, 123456, tzinfo=UTC)
_numbers = itertools.count(1)


def make_user(**fields):
    return User.objects.create(**{"username": f"user-{next(_numbers)}", "is_lab_member": True} | fields)


def make_device(**fields):
    number = next(_numbers)
    defaults = {"name": f"device-{number}", "address": "127.0.0.1", "port": 1024 + number, "state": "ready"}
    return models.Device.objects.create(**defaults | fields)


def make_testbed(*, resources=(), **fields):
    places = {place: make_device() for place in ("router", "server", "client") if place not in fields}
    addresses = {
        "client_address": "198.18.1.2",
        "router_lan_address": "198.18.1.1",
        "router_wan_address": "198.18.2.1",
        "server_address": "198.18.2.2",
    }
    testbed = models.Testbed.objects.create(**{"name": f"bed-{next(_numbers)}"} | places | addresses | fields)
    testbed.resources.set(models.Resource.objects.get_or_create(name=name)[0] for name in resources)
    return testbed


def make_plan(**fields):
    return Plan(**{"name": "trial-run", "tunnels": ["none"]} | fields)


def make_result(trials=(1,), **fields):
    defaults = {
        "id": uuid.uuid4(),
        "measured_at": NOON,
        "virtual": False,
        "model": {
            "vendor": "TP-Link",
            "name": "TL-WR841N",
            "revision": "v9",
            "cores": 1,
            "board_name": "wr841",
        },
        "firmware": {"distribution": "OpenWrt", "version": "19.07.10", "packages": {"iperf3": "3.7"}},
        "topology": "forwarding",
        "tunnel": "none",
        "traffic": "tcp",
        "direction": "upload",
        "streams": 1,
        "status": "ok",
        "throughput_bps": 94e6,
        "conditions": {"ip_version": 4, "nat": True, "devices": {"router": {"cores": 1}}},
        "trials": [
            {
                "number": number,
                "started_at": NOON,
                "status": "ok",
                "tool": "iperf3",
                "raw_output": f"run {number}",
            }
            for number in trials
        ],
    }
    return reports.Result(**defaults | fields)


def store(*results, **source):
    report = reports.Report(created_at=NOON, results=list(results))
    return ingest(report, **{"origin": "lab", "credit": "A lab", "licence": "CC0-1.0"} | source)


def child_environment(**variables):
    """For a process that is to see the rows of a test that commits them."""
    url = urlsplit(os.environ[roles.DATABASE_URL])._replace(path=f"/{connection.settings_dict['NAME']}")
    return os.environ | roles.environment() | {roles.DATABASE_URL: url.geturl()} | variables
