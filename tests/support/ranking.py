"""Results for tests of the rankings. Every figure is made up."""

from tests.support.records import make_result

WIREGUARD = {
    "datapath": "kernel",
    "outer_transport": "udp",
    "security": "modern",
    "cipher": "chacha20-poly1305",
    "compression": "none",
    "medium": "wire",
}


def measured(name, mbps, *, within=None, version="23.05.3", conditions=(), soc=None, **fields):
    """WireGuard, forwarding, TCP download in full-size packets, unless `fields` say otherwise."""
    defaults = {
        "model": {"name": name, "soc": soc},
        "firmware": {"distribution": "OpenWrt", "version": version},
        "tunnel": "wireguard",
        "direction": "download",
        "payload_bytes": 1368,
        "throughput_bps": mbps * 1e6,
        "throughput_low_bps": within and (mbps - within) * 1e6,
        "throughput_high_bps": within and (mbps + within) * 1e6,
        "conditions": WIREGUARD | dict(conditions),
    }
    return make_result(trials=(), **defaults | fields)
