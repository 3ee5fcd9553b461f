"""Reads and changes an interface's TSO, GSO and GRO with ethtool."""

import re
from collections.abc import Mapping

from backend.bench.devices.testbeds import Place
from backend.bench.plans.settings import Offload, Where
from backend.bench.plans.sweeps import spell
from backend.bench.steps import Change

_FEATURE = re.compile(r"^[ \t]*+([a-z0-9-]{1,60}): (on|off)( \[fixed\])?", re.MULTILINE)
_SUMMARIES: dict[Offload, str] = {
    "tso": "tcp-segmentation-offload",
    "gso": "generic-segmentation-offload",
    "gro": "generic-receive-offload",
}


def read_offloads(ethtool_output: str) -> dict[Offload, bool]:
    states = {name: state == "on" for name, state, _ in _FEATURE.findall(ethtool_output)}
    return {offload: states[name] for offload, name in _SUMMARIES.items() if name in states}


def change_offloads(
    place: Place, where: Where, interface: str, ethtool_output: str, wanted: Mapping[Offload, bool]
) -> Change | None:
    """None where nothing differs, or nothing that differs can be changed."""
    free = {name: state == "on" for name, state, fixed in _FEATURE.findall(ethtool_output) if not fixed}
    changes: dict[str, bool] = {}
    for offload, is_on in wanted.items():
        if offload != "tso":
            changes |= {offload: is_on} if free.get(_SUMMARIES[offload]) == (not is_on) else {}
            continue
        # `tso` stands for several features, and turning it on again would also turn on those that were off.
        pattern = r"tx-tcp6?-segmentation" if is_on else r"tx-tcp.*-segmentation"
        changes |= {name: is_on for name in free if re.fullmatch(pattern, name) and free[name] != is_on}
    if not changes:
        return None

    def ethtool(*, reverse: bool) -> tuple[str, ...]:
        words = [
            word for name, is_on in changes.items() for word in (name, "on" if is_on != reverse else "off")
        ]
        return ("ethtool", "-K", interface, *words)

    refusal = explain_refusal(place, where, wanted)
    return Change(
        place, ethtool(reverse=False), ethtool(reverse=True), must_undo=where == "link", unsupported=refusal
    )


def explain_refusal(place: Place, where: Where, wanted: Mapping[Offload, bool]) -> str:
    settings = ", ".join(spell(f"{where}_{name}", is_on) for name, is_on in wanted.items())
    return f"The {place}'s end of the {where} does not take these settings: {settings}."
