"""What a plan needs on each device of a testbed, and which of it packages would bring."""

import re
from collections.abc import Iterable, Mapping

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.measure.generators import generator_for
from backend.bench.needs import (
    ETHTOOL,
    IP,
    IPROUTE2,
    LEGACY_PROVIDER,
    OPENSSL,
    PING,
    VETH,
    Need,
    Program,
    is_met,
    openwrt_release,
    package_for,
)
from backend.bench.plans import Case, Plan, places_of
from backend.bench.tunnels import tunnels

_ENDS: tuple[Place, ...] = ("router", "server")


def needs_of(case: Case, facts: Mapping[Place, Facts]) -> dict[Place, list[Need]]:
    """`facts` must hold the case's places."""
    tunnel = tunnels()[case.tunnel]
    options = tunnel.options(**case.options)
    places = places_of(case.topology)
    is_loopback = case.topology == "loopback"
    needs: dict[Place, list[Need]] = {
        place: [IPROUTE2 if case.settings.ip_version == 6 else IP] for place in places
    }
    needs[places[0]].append(PING)
    if case.traffic.kind != "ping":
        generator = generator_for([facts[places[0]], facts[places[-1]]])
        for place in (places[0], places[-1]):
            needs[place].append(generator)
    for end in _ENDS:
        place = "router" if is_loopback else end
        of_tunnel = tunnel.needs_on(end, options)
        needs[place] += of_tunnel
        if _uses_openssl_3(of_tunnel, facts[place]):
            needs[place] += _providers_of(tunnel.traits(options).cipher)
        if case.settings.offloads("link") | case.settings.offloads("tunnel"):
            needs[place].append(ETHTOOL)
    if is_loopback:
        needs["router"] += [IPROUTE2, VETH]
    return needs


def needs_to_time(cipher: str) -> list[Need]:
    return [OPENSSL, *_providers_of(cipher)]


def installable(plan: Plan, facts: Mapping[Place, Facts]) -> dict[Place, list[Need]]:
    """What was not found and has a package. A case that no package could make work adds nothing."""
    found: dict[Place, dict[Need, None]] = {}
    for case in (each for each in plan.cases if facts.keys() >= set(places_of(each.topology))):
        needs = needs_of(case, facts)
        unmet = list(_unmet(needs, facts))
        if any(isinstance(need, Program) and not package_for(need, facts[place]) for place, need in unmet):
            continue
        unmet += _unmet({"router": _extras(plan, case, facts["router"])}, facts)
        for place, need in unmet:
            if package_for(need, facts[place]):
                found.setdefault(place, {})[need] = None
    return {place: list(found[place]) for place in facts if place in found}


def _unmet(needs: Mapping[Place, list[Need]], facts: Mapping[Place, Facts]) -> Iterable[tuple[Place, Need]]:
    return ((place, need) for place in needs for need in needs[place] if not is_met(need, facts[place]))


def _extras(plan: Plan, case: Case, router: Facts) -> list[Need]:
    """What the router needs, but is not asked for before the case is set up."""
    tunnel = tunnels()[case.tunnel]
    options = tunnel.options(**case.options)
    cipher = tunnel.traits(options).cipher
    extras = needs_to_time(cipher) if plan.cipher_speed and cipher and cipher != "none" else []
    return [*extras, *tunnel.needs_in_release(openwrt_release(router), options)]


def _providers_of(cipher: str | None) -> list[Need]:
    return [LEGACY_PROVIDER] if cipher == "bf-cbc" else []


def _uses_openssl_3(needs: Iterable[Need], facts: Facts) -> bool:
    """Assumed of a program that does not tell its library, or is not installed yet."""
    libraries = [facts.tools.get(f"{need.name} crypto") for need in needs]
    return all(re.match(r"OpenSSL (?![01]\.)", each) for each in libraries if each)
