"""Rows and reports for tests of the queue, the ingest and the API."""

import itertools
import os
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

from django.db import connection

from backend.accounts.models import User
from backend.bench.plans import Plan
from backend.bench.results import reports
from backend.inventory import models
from backend.results.ingest import ingest
from workers.ops.launcher import roles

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
    if fields.get("target"):
        addresses |= {"server_lan_address": "198.18.3.1", "target_address": "198.18.3.2"}
    testbed = models.Testbed.objects.create(**{"name": f"bed-{next(_numbers)}"} | places | addresses | fields)
    testbed.resources.set(models.Resource.objects.get_or_create(name=name)[0] for name in resources)
    return testbed


def make_lone_router(**fields):
    return models.Testbed.objects.create(
        **{"name": f"bed-{next(_numbers)}", "router": make_device()} | fields
    )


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


def make_full_result(**fields):
    """No field has its default, so that one which is lost on the way shows."""
    core = {"usr_percent": 11.5, "sys_percent": 22.0, "softirq_percent": 61.0, "busy_percent": 97.0}
    figures = {
        "throughput_bps": 47.25e6,
        "payload_bytes": 1368,
        "packet_rate_pps": 4317.5,
        "rtt_ms": 12.5,
        "jitter_ms": 0.25,
        "loss_percent": 0.125,
        "overhead_bytes": 52.4,
        "link_utilisation_percent": 53.5,
        "load": {"router": {"cores": [core], "busiest_process_percent": 33.0, "temperature_c": 61.5}},
        "bottleneck": "router-cpu",
        "path_verified": True,
    }
    trial = {"started_at": NOON, "status": "ok", "tool": "iperf3", "tunnel_drops": 3, "reconnections": 1}
    router = {"governor": "schedutil", "implementation": "OpenVPN 2.6.3", "link_offloads": {"gro": False}}
    full = {
        "tunnel": "openvpn",
        "options": {"cipher": "aes-128-gcm"},
        "settings": {"link_mtu": 1600, "firewall": False},
        "traffic": "udp",
        "simultaneous": True,
        "status": "partial",
        "message": "2 of 3 trials gave a figure.",
        "throughput_low_bps": 46e6,
        "throughput_high_bps": 48.5e6,
        "measured_by": "receiver",
        "rtt_low_ms": 12.0,
        "rtt_high_ms": 13.0,
        "rtt_p50_ms": 11.0,
        "rtt_p90_ms": 19.0,
        "rtt_p99_ms": 31.0,
        "cipher_speed_bps": 189e6,
        "caveats": [{"code": "odd", "text": "Something odd."}],
        "conditions": {
            "overhead_bytes": 52,
            "medium": "wifi",
            "offered_bps": 50e6,
            "devices": {"router": router},
        },
    }
    trials = [reports.Trial(number=number, **trial, **figures) for number in (1, 2)]
    return make_result(**figures | full | fields).model_copy(update={"trials": trials})


def store(*results, **source):
    report = reports.Report(created_at=NOON, results=list(results))
    return ingest(report, **{"origin": "lab", "credit": "A lab", "licence": "CC0-1.0"} | source)


def child_environment(**variables):
    """For a process that is to see the rows of a test that commits them."""
    url = urlsplit(os.environ[roles.DATABASE_URL])._replace(path=f"/{connection.settings_dict['NAME']}")
    return os.environ | roles.environment() | {roles.DATABASE_URL: url.geturl()} | variables
