"""Verifies a testbed hop by hop, and says which hop fails."""

import re
from collections.abc import Awaitable
from ipaddress import IPv4Address

import asyncssh

from backend.bench.devices.testbeds import Place, Testbed
from backend.bench.errors import UserError
from backend.bench.measure.progress import Finding
from backend.bench.needs import explain_missing, is_met
from backend.bench.paths import find_port
from backend.bench.plans import Plan, Topology
from backend.bench.steps import command
from backend.bench.tunnels import tunnels
from backend.bench.units import format_rate
from workers.engine import shell
from workers.engine.errors import DeviceError, StepFailed
from workers.engine.lease import Holder
from workers.engine.observer import Observer
from workers.engine.rig import Rig, held_rig, name_of, together
from workers.engine.setup import set_up
from workers.engine.ssh.connection import Connection
from workers.engine.trial import run_trial


async def check_testbed(
    testbed: Testbed, key: asyncssh.SSHKey, observer: Observer, holder: Holder
) -> list[Finding]:
    """Stops after the first stage that fails, because the later ones would fail for the same reason."""
    findings = await together(
        _attempt(f"SSH to the {place}", _log_in(testbed, place, key)) for place in testbed.places
    )
    if _any_failed(findings):
        return findings
    try:
        async with held_rig(testbed, key, observer, holder) as rig:
            await observer.identified(rig.facts)
            for stage in (_check_ports, _check_hops, _check_traffic, _check_tunnels):
                findings += await stage(rig)
                if _any_failed(findings):
                    break
    except DeviceError as error:
        findings.append(Finding(subject="Working on the devices", outcome="failed", detail=str(error)))
    return findings


def _any_failed(findings: list[Finding]) -> bool:
    return any(each.outcome == "failed" for each in findings)


async def _attempt(subject: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding(subject=subject, outcome="ok", detail=await check)
    except UserError as error:
        return Finding(subject=subject, outcome="failed", detail=str(error))


async def _log_in(testbed: Testbed, place: Place, key: asyncssh.SSHKey) -> str:
    async with Connection(testbed.places[place], key, name_of(place, testbed)) as connection:
        await connection.run(":", timeout_s=30)
    return "Logged in, with root's rights."


async def _check_ports(rig: Rig) -> list[Finding]:
    async def describe(place: Place, address: IPv4Address) -> str:
        interface = find_port(rig.facts[place], address, place, rig.testbed).interface
        speed_bps, stated_bps = interface.speed_bps, rig.testbed.link_speed_bps
        is_on_wifi = place == "client" and rig.testbed.client and rig.testbed.client.wifi
        if speed_bps and stated_bps and speed_bps < stated_bps and not is_on_wifi:
            raise UserError(
                f"{interface.name} runs at {format_rate(speed_bps)}, and the testbed states "
                f"{format_rate(stated_bps)}. Check the cable, or correct the testbed."
            )
        return f"On {interface.name}, which is up" + (f" at {format_rate(speed_bps)}." if speed_bps else ".")

    ends = [end for cable in rig.testbed.cables for end in (cable[:2], cable[2:])]
    return [
        await _attempt(f"The {place}'s address {address}", describe(place, address))
        for place, address in ends
    ]


async def _check_hops(rig: Rig) -> list[Finding]:
    """In the direction that a stock firewall lets a ping through."""
    return [
        await _attempt(f"From the {cable.near} to the {cable.far}", _ping(rig, *cable))
        for cable in rig.testbed.cables
    ]


async def _ping(rig: Rig, place: Place, source: IPv4Address, peer: Place, address: IPv4Address) -> str:
    device = rig.devices[place]
    interface = find_port(rig.facts[place], source, place, rig.testbed).interface.name
    route = await device.run(shell.line(command("ip route get {} from {}", address, source)))
    leaves_by = re.search(r"\bdev (\S{1,15})", route.stdout)
    if not leaves_by or leaves_by[1] != interface:
        way = f"leaves by {leaves_by[1]}, not {interface}" if leaves_by else "does not exist"
        raise UserError(
            f"The {place}'s route to {address} {way}. Check both addresses and their prefix lengths."
        )
    before = await _echo_requests(rig, peer)
    ping = await device.run(shell.line(command("ping -c 2 -W 2 -I {} {}", source, address)))
    arrived = None if before is None else await _echo_requests(rig, peer) != before
    if ping.status and arrived:
        raise UserError(
            f"Pings reach the {peer}, but no answer comes back. Check the {peer}'s route to {source}."
        )
    if ping.status:
        raise UserError(
            f"{address} does not answer a ping. Check the cable between them, and the {peer}'s firewall."
        )
    if arrived is None:
        return f"{address} answers. The {peer}'s kernel counts no pings, so it could be another machine."
    if not arrived:
        raise UserError(
            f"{address} answers, but not from the {peer}: another machine has that address. Check the cable."
        )
    return f"The {peer} answers at {address}."


async def _echo_requests(rig: Rig, place: Place) -> str | None:
    """None on OpenWrt's kernels for small flash, which have no such counters."""
    table = await rig.devices[place].require("grep -s ^Icmp: /proc/net/snmp; true", log_output=False)
    names, _, values = table.partition("\n")
    return dict(zip(names.split(), values.split(), strict=False)).get("InEchos")


async def _check_traffic(rig: Rig) -> list[Finding]:
    async def carry(topology: Topology) -> str:
        plan = Plan.model_validate({"name": "check", "topology": topology, "tunnels": "none"})
        path = rig.plan_path(plan.cases[0])
        rig.require(path, plan.cases[0])
        masqueraded = False
        async with rig.changes_undone():
            open_path = await set_up(rig, path)
            for case in plan.cases:
                (outcome,) = await run_trial(open_path, [case.traffic], duration_s=1, warmup_s=0)
                if outcome.trial.status != "ok":
                    raise StepFailed(f"{case.traffic}: {outcome.trial.message}")
                masqueraded |= bool(outcome.masqueraded)
        return "TCP flows both ways" + (", masqueraded by the router." if masqueraded else ".")

    testbed = rig.testbed
    subjects: dict[Topology, str | None] = {
        "endpoint": "From the router to the server" if testbed.server and not testbed.client else None,
        "forwarding": "From the client through the router to the server" if testbed.client else None,
        "site-to-site": "From the client to the target" if testbed.client and testbed.target else None,
    }
    return [
        await _attempt(f"{subject}, with iperf", carry(topology))
        for topology, subject in subjects.items()
        if subject
    ]


async def _check_tunnels(rig: Rig) -> list[Finding]:
    findings = []
    ends = [place for place in rig.facts if place in ("router", "server")]
    for tunnel in (each for each in tunnels().values() if each.needs):
        lacks = []
        for place in ends:
            facts = rig.facts[place]
            if missing := [
                need for need in tunnel.needs_on(place, tunnel.options()) if not is_met(need, facts)
            ]:
                lacks.append(explain_missing(missing, facts, place))
        detail = " ".join(lacks) or "Installed on both ends."
        findings.append(Finding(subject=tunnel.title, outcome="warning" if lacks else "ok", detail=detail))
    return findings
