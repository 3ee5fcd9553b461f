"""The conditions that differ between figures, beside the thing that was meant to."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from backend.bench.devices.testbeds import Place
from backend.bench.results.categories import UNKNOWN
from backend.bench.units import format_rate, format_setting
from backend.inventory.models import HardwareModel
from backend.public.compare.builds import build_name
from backend.public.compare.figures import MOST_VALUES, Conditions, Figure, some_values
from backend.public.compare.setups import Circumstances
from backend.results.models import Result

_CONDITIONS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "link_speed_bps": ("Link speed", format_rate),
    "link_mtu": ("Link MTU", "{} B".format),
    "tunnel_mtu": ("Tunnel MTU", "{} B".format),
    "ip_version": ("IP version", str),
    "firewall": ("Firewall", str),
    "nat": ("NAT", format_setting),
    "flow_offloading": ("Flow offloading", str),
    "packet_steering": ("Packet steering", format_setting),
    "sqm": ("SQM", format_setting),
    "wan": ("WAN", str),
    "payload": ("Kind of payload", str),
    "duration_s": ("Trial length", "{:g} s".format),
    "warmup_s": ("Warm-up", "{:g} s".format),
}
_OF_DEVICES = {
    "cpu": "CPU",
    "cores": "cores",
    "kernel": "kernel",
    "governor": "governor",
    "implementation": "tunnel software",
    "link_offloads": "link offloads",
    "tunnel_offloads": "tunnel offloads",
}
_TRAFFIC_ENDS = {"forwarding": ("client", "server"), "site-to-site": ("client", "target")}
# Two figures that both leave these out may still differ in them.
_WEIGHTY = ("Link speed", "Firewall", "NAT", "Flow offloading", "Measured by")
# Results that are known to differ in one of these are never pooled.
PARTING = (
    *(name for key, (name, _) in _CONDITIONS.items() if key not in ("duration_s", "warmup_s")),
    *(
        "Payload size",
        "Measured by",
        "Router's governor",
        "Router's link offloads",
        "Router's tunnel offloads",
    ),
)
# What changes with the thing that varies, and so is part of it.
PART_OF = {
    "model": {"Model", "Router's CPU", "Router's cores"},
    "firmware": {"Firmware", "Router's kernel", "Router's tunnel software"},
    "tunnel": {"Tunnel MTU", "Payload size"}
    | {f"{end}'s tunnel {what}" for end in ("Router", "Server") for what in ("software", "offloads")},
}


@dataclass(frozen=True)
class Confounder:
    name: str
    values: dict[str, list[str]]
    """Each value, with the labels of the figures that have a result with it."""

    def __str__(self) -> str:
        return f"{self.name} ({' / '.join(some_values(self.values))})"

    @property
    def lines(self) -> list[tuple[str, str]]:
        """For a page: the first values, each with the first of its figures."""
        return [(value, some_labels(labels)) for value, labels in list(self.values.items())[:MOST_VALUES]]

    @property
    def has_more(self) -> bool:
        return len(self.values) > MOST_VALUES


def some_labels(labels: Sequence[str]) -> str:
    more = len(labels) - MOST_VALUES
    return "; ".join(labels if more < 2 else [*labels[:MOST_VALUES], f"and {more} more"])


def confounders(figures: Sequence[tuple[str, Figure]], varying: Collection[str] = ()) -> list[Confounder]:
    """Unknown is a value of its own. A condition that is mixed within one figure counts too."""
    known = [(label, figure.sources.conditions) for label, figure in figures]
    found = []
    for name in dict.fromkeys(name for _, conditions in known for name in conditions):
        if name in varying:
            continue
        values: dict[str, dict[str, None]] = {}
        for label, conditions in known:
            for value in conditions.get(name, (UNKNOWN,)):
                values.setdefault(value, {})[label] = None
        if len(values) > 1:
            found.append(Confounder(name, {value: list(labels) for value, labels in values.items()}))
    return found


def unrecorded(figures: Sequence[Figure]) -> list[str]:
    return [name for name in _WEIGHTY if not any(name in each.sources.conditions for each in figures)]


def conditions_of(result: Result) -> dict[str, str]:
    found = {
        **source_conditions(result.credit, result.origin, result.measured_by),
        **own_conditions(result),
        **device_conditions(result.conditions.get("devices", {}), result.traffic, result.topology),
    }
    named = {"Model": model_condition(result.model), "Firmware": build_name(result.firmware, in_full=True)}
    return named | {name: value for name, (value,) in found.items()}


def model_condition(model: HardwareModel) -> str:
    return " ".join(filter(None, [model.vendor, model.name, model.revision, model.soc]))


def source_conditions(credit: str, origin: str, measured_by: str | None) -> Conditions:
    return _stated([("Source", f"{credit} ({origin})"), ("Measured by", measured_by)])


def own_conditions(result: Circumstances | Result) -> Conditions:
    changed = [f"{name} {format_setting(value)}" for name, value in sorted(result.settings.items())]
    found = [
        ("Tuning", "tuned" if result.tuned else "stock"),
        ("Changed settings", ", ".join(changed) or "none"),
        ("Payload size", f"{result.payload_bytes} B" if result.payload_bytes else None),
    ]
    found += [(f"“{name}”", value) for name, value in result.conditions.get("other", {}).items()]
    for key, (name, word) in _CONDITIONS.items():
        if (value := result.conditions.get(key)) is not None:
            found.append((name, word(value)))
    return _stated(found)


def device_conditions(devices: Mapping[str, Any], traffic: str, topology: str) -> Conditions:
    found = []
    ends = () if traffic == "ping" else _TRAFFIC_ENDS.get(topology, ("router", "server"))
    for place in filter(devices.get, get_args(Place)):
        for key, name in _OF_DEVICES.items():
            value = devices[place].get(key)
            if isinstance(value, dict):
                value = ", ".join(
                    f"{each.upper()} {format_setting(is_on)}" for each, is_on in sorted(value.items())
                )
            found.append((f"{place.capitalize()}'s {name}", str(value) if value else None))
        if place in ends:
            tools = devices[place].get("tools", {})
            found.append((f"{place.capitalize()}'s iperf", tools.get("iperf3") or tools.get("iperf2")))
    return _stated(found)


def _stated(found: Iterable[tuple[str, str | None]]) -> Conditions:
    return {name: (value,) for name, value in found if value}
