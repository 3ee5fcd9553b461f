import pytest

from backend.bench.tunnels import tunnels
from tests.support.records import make_result, store


@pytest.fixture
def add(db):
    """Stores a made-up result of `mbps`, give or take `margin`, and returns its row."""

    def add(mbps, tunnel="wireguard", *, margin=1, name="Box", version="23.05.3", source=None, **fields):
        module = tunnels()[tunnel]
        traits = dict(module.traits(module.options(**fields.get("options", {}))))
        conditions = traits | {"medium": "wire", "full_packets": "payload_bytes" not in fields}
        defaults = {
            "model": {"vendor": "Acme", "name": name, "soc": "MT7621"},
            "firmware": {"distribution": "OpenWrt", "version": version},
            "throughput_bps": mbps * 1e6,
            "throughput_low_bps": (mbps - margin) * 1e6 if margin else None,
            "throughput_high_bps": (mbps + margin) * 1e6 if margin else None,
            "payload_bytes": 1448 - (traits["overhead_bytes"] or 0),
            "conditions": conditions | fields.pop("conditions", {}),
        }
        return store(make_result(tunnel=tunnel, **defaults | fields), **source or {})[0]

    return add
