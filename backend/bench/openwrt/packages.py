"""What a plan needs on a router, beyond a stock OpenWrt image."""

from typing import get_args

from backend.bench.devices.facts import Facts, Firmware, Model
from backend.bench.devices.testbeds import Place
from backend.bench.measure.requirements import installable
from backend.bench.needs import IP, PING
from backend.bench.plans.plan import Plan
from backend.bench.tunnels import all_needs


def packages_for(plan: Plan, version: str) -> list[str]:
    """A tunnel that OpenWrt has no package for adds nothing. Its cases will be unsupported."""
    stock = Facts(
        model=Model(name="any"),
        firmware=Firmware(distribution="OpenWrt", version=version),
        openwrt=True,
        package_manager="opkg",
        # BusyBox meets these, and flash is scarce.
        tools={IP.name: "", PING.name: ""},
    )
    equipped = stock.model_copy(update={"tools": {need.name: "" for need in all_needs()}})
    facts = {place: stock if place == "router" else equipped for place in get_args(Place)}
    return sorted({need.openwrt for need in installable(plan, facts).get("router", []) if need.openwrt})
