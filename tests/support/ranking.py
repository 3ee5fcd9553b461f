"""Results for tests of the rankings. Every figure is made up."""

from backend.bench.grouping import grouped
from backend.bench.results.categories import series_newness
from backend.bench.results.pools import pools_of
from backend.public.compare.samples import samples_of
from backend.public.leaderboard.boards import by_board
from backend.results.models import Result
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


def stored_boards(**filters):
    return by_board(samples_of(Result.objects.filter(**filters)))


def headline(samples, metric):
    """Of one model's samples, without the derived tables: the series, and its pools with the headline first."""
    by_series = grouped(samples, lambda each: each.firmware_series)
    found = {series: pools for series, own in by_series.items() if (pools := pools_of(own, metric))}
    return max(found.items(), key=lambda pair: (pair[1][0].merit, series_newness(pair[0])), default=None)
