"""Made-up results for tests of the public pages. They never reach a real site."""

import json
from urllib.request import urlopen

from backend.bench.tunnels import tunnels
from backend.results.dump import Ending, Entry, Heading
from tests.support.records import NOON, make_result
from tests.support.services import wait_for

FAST = {"vendor": "Example", "name": "Fast", "soc": "Example S4", "architecture": "aarch64", "cores": 4}
SIBLING = FAST | {"name": "Sibling"}
SLOW = {"vendor": "Example", "name": "Slow", "soc": "Example S1", "architecture": "mips", "cores": 1}
# Model, firmware, tunnel, Mbit/s.
FIGURES = [
    (FAST, "23.05.5", "wireguard", 800),
    (FAST, "24.10.0", "wireguard", 640),
    (FAST, "24.10.0", "openvpn", 180),
    (FAST, "24.10.0", "gre", 900),
    (FAST, "24.10.0", "none", 941),
    (SIBLING, "24.10.0", "wireguard", 630),
    (SLOW, "24.10.0", "wireguard", 45),
    (SLOW, "24.10.0", "none", 300),
]


def measured(model, version, tunnel, rate_mbps, **fields):
    rate_bps, chosen = rate_mbps * 1e6, tunnels()[tunnel]
    conditions = {"medium": "wire", "link_speed_bps": 10**9, "ip_version": 4, "payload": "random"}
    busy = {"usr_percent": 5, "sys_percent": 20, "softirq_percent": 72, "busy_percent": 97}
    defaults = {
        "model": model,
        "firmware": {"distribution": "OpenWrt", "version": version},
        "tunnel": tunnel,
        "options": chosen.options().model_dump(mode="json"),
        "throughput_bps": rate_bps,
        "throughput_low_bps": 0.98 * rate_bps,
        "throughput_high_bps": 1.02 * rate_bps,
        "measured_by": "receiver",
        "payload_bytes": 1368,
        "packet_rate_pps": rate_bps / 8 / 1368,
        "bottleneck": "link" if rate_mbps >= 900 else "router-cpu",
        "load": {"router": {"cores": [busy] * model["cores"]}},
        "path_verified": True,
        "conditions": chosen.traits(chosen.options()).model_dump() | conditions,
    }
    return make_result(**defaults | fields)


def fill(site, folder):
    """Through the dump's import, as an operator would."""
    results = [measured(*each, direction=way) for each in FIGURES for way in ("upload", "download")]
    results.append(measured(FAST | {"name": "Guest"}, "24.10.0", "wireguard", 5000, virtual=True))
    lines = [
        Heading(dump="tunnelbench", format=1, created_at=NOON, site="Tests"),
        *(Entry(origin="lab", credit="A lab", licence="CC0-1.0", voter="a", result=each) for each in results),
        Ending(results=len(results)),
    ]
    (folder / "dump.jsonl").write_text("".join(f"{each.model_dump_json()}\n" for each in lines))
    site.manage("import_dump", "--keep-origin", str(folder / "dump.jsonl"))

    def is_derived():
        with urlopen(f"{site.url}/api/v1/compare") as answer:
            return json.load(answer)["items"]

    wait_for(is_derived, "the worker to derive the public figures")
