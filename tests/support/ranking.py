"""Results for tests of the rankings. Every figure is made up."""

from backend.bench.categories import series_newness
from backend.public.grouping import grouped
from backend.public.ranking.figures import basis_of
from backend.public.ranking.ranks import Mark, Ranking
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


def rank_directly(entries, metric):
    """One board's entries, without the derived tables: each model's id, places and basis, best first."""
    bases, marks = {}, []
    for model, own in grouped(
        (each for each in entries if metric in each.votes), lambda each: each.model_id
    ).items():
        newest = max((each.firmware_series for each in own), key=series_newness)
        bases[model] = basis_of(each for each in own if each.firmware_series == newest)
        figure = bases[model].standings[metric]
        marks.append(Mark(model, figure.median, *figure.bounds, figure.is_lower_bound, basis_id=0))
    ranking = Ranking(marks, metric)
    return [(each.model_id, ranking.places(each), bases[each.model_id]) for each in ranking.marks]
