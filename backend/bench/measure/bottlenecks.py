"""What held a trial back, and how to say so."""

import statistics
from collections.abc import Mapping

from backend.bench.devices.testbeds import Place
from backend.bench.results.metrics import Bottleneck, DeviceLoad

SATURATED_PERCENT = 90
LINK_FULL_PERCENT = 95
# A link this full is the limit unless some CPU is saturated too.
LINK_NEARLY_FULL_PERCENT = 90
# Well above 100, the stated speed is wrong and tells nothing.
LINK_IMPOSSIBLE_PERCENT = 135

BOTTLENECK_NAMES: dict[str | None, str] = {
    "link": "the link",
    "router-core": "one router core",
    "router-cpu": "the router's CPU",
    "test-host": "a test host",
}
BOTTLENECK_SENTENCES: dict[str | None, str] = {
    "link": "The link was the limit. On a faster one this router may do more.",
    "router-core": "One of the router's cores was the limit, while others had time to spare.",
    "router-cpu": "The router's CPU was the limit: all of its cores were busy.",
    "test-host": "A test host was the limit, not the router, which may do more.",
}


def find_bottleneck(
    load: Mapping[Place, DeviceLoad], link_utilisation_percent: float | None
) -> Bottleneck | None:
    utilisation = link_utilisation_percent or 0
    if utilisation > LINK_IMPOSSIBLE_PERCENT:
        utilisation = 0
    if utilisation >= LINK_FULL_PERCENT:
        return "link"
    router = load.get("router", DeviceLoad())
    if router.cores and statistics.fmean(core.busy_percent for core in router.cores) >= SATURATED_PERCENT:
        return "router-cpu"
    if _has_a_saturated_core(router):
        return "router-core" if len(router.cores) > 1 else "router-cpu"
    if saturated_hosts(load):
        return "test-host"
    return "link" if utilisation >= LINK_NEARLY_FULL_PERCENT else None


def saturated_hosts(load: Mapping[Place, DeviceLoad]) -> list[Place]:
    return [place for place, each in load.items() if place != "router" and _has_a_saturated_core(each)]


def _has_a_saturated_core(load: DeviceLoad) -> bool:
    # A program with one thread can hop between cores, and then fills none of them.
    is_one_thread_full = SATURATED_PERCENT <= (load.busiest_process_percent or 0) <= 105
    return is_one_thread_full or any(core.busy_percent >= SATURATED_PERCENT for core in load.cores)
