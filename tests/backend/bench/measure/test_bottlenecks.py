from typing import get_args

import pytest

from backend.bench.measure.bottlenecks import BOTTLENECK_NAMES, BOTTLENECK_SENTENCES, find_bottleneck
from backend.bench.measure.wire import Frames, overhead_of_packets, utilisation_percent
from backend.bench.results.metrics import Bottleneck, DeviceLoad


def load(*busy_percent, process=None):
    return DeviceLoad(
        cores=[{"busy_percent": each} for each in busy_percent], busiest_process_percent=process
    )


@pytest.mark.parametrize(
    ("router", "server", "utilisation", "bottleneck"),
    [
        (load(99), load(20), 99, "link"),
        (load(55), load(20), 92, "link"),
        (load(99), load(20), 92, "router-cpu"),
        (load(97, 93), load(99), 30, "router-cpu"),
        (load(99, 30), load(20), 30, "router-core"),
        (load(55, 52, process=99), load(20), 30, "router-core"),
        (load(55, 52), load(10, 98), 30, "test-host"),
        (load(55, 52), load(20), None, None),
        (load(55), load(20), 500, None),
        (load(), load(), None, None),
    ],
)
def test_the_bottleneck(router, server, utilisation, bottleneck):
    assert find_bottleneck({"router": router, "server": server}, utilisation) == bottleneck


@pytest.mark.parametrize(
    ("rate_mbps", "payload_bytes", "added_bytes"), [(94.15, 1448, 52), (88.95, 1368, 112), (49.44, 88, 52)]
)
def test_a_full_link_reads_full_though_the_counters_missed_the_traffic(rate_mbps, payload_bytes, added_bytes):
    percent = utilisation_percent(100_000_000, Frames(0, 0, 9), rate_mbps * 1e6, payload_bytes, added_bytes)

    assert percent == pytest.approx(100, abs=1.5)


@pytest.mark.parametrize(
    ("frames", "overhead_bytes"),
    [
        (Frames(1000 * 1438, 1000, 9), 24),
        (Frames(1000 * (1014 + 458), 2000, 9), 44),
        (Frames(1000 * 30_000, 1000, 9), None),
        (Frames(3 * 1438, 3, 9), None),
    ],
    ids=["whole", "in two fragments", "merged by an offload", "too few"],
)
def test_overhead_is_what_the_link_carried_beyond_the_inner_packet(frames, overhead_bytes):
    assert overhead_of_packets(frames, 1500, inner_packet_bytes=1400) == overhead_bytes


@pytest.mark.parametrize("words", [BOTTLENECK_NAMES, BOTTLENECK_SENTENCES])
def test_each_bottleneck_has_words_of_its_own(words):
    assert len({words.get(each) for each in (None, *get_args(Bottleneck))}) == len(get_args(Bottleneck)) + 1
