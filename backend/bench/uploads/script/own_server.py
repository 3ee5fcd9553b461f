"""Results against the contributor's own iperf3 server. The route to it says part of what the tunnel was."""

from dataclasses import replace
from uuid import uuid5

from backend.bench.analysis.statistics import Repeats
from backend.bench.devices.facts import Facts
from backend.bench.devices.sections import Sections
from backend.bench.measure import wire
from backend.bench.measure.bottlenecks import find_bottleneck
from backend.bench.measure.generators import header_bytes
from backend.bench.measure.summary import summarise
from backend.bench.results.conditions import Conditions, DeviceConditions
from backend.bench.results.reports import Result, Trial
from backend.bench.tunnels import BASELINE
from backend.bench.uploads import questions
from backend.bench.uploads.interpretation import Upload
from backend.bench.uploads.names import NamedTunnel
from backend.bench.uploads.script.transcript import Series

SERVER = "server"
# Kinds of interface, as the kernel names them. The first leave no doubt about their tunnel.
_OWN_KINDS = {"wireguard": {}, "vxlan": {"datapath": "kernel"}, "geneve": {"datapath": "kernel"}}
_PLAIN_KINDS = ("port", "bridge", "vlan", "dsa", "wlan")
# IPsec's policies can take packets from a plain port.
_FROM_A_PLAIN_PORT = (BASELINE, "ipsec")


def against_server(
    all_series: list[Series],
    sections: Sections,
    device: Facts,
    upload: Upload,
    interview: questions.Interview,
) -> list[Result]:
    """Until the interview is complete, they say only which trials gave a figure."""
    kind = sections.variable("route", "DEVTYPE") or ""
    tunnel = NamedTunnel(kind, dict(_OWN_KINDS[kind])) if kind in _OWN_KINDS else _ask_tunnel(interview, kind)
    medium = "wifi" if kind == "wlan" else questions.ask_medium(interview)
    speed_bps = questions.ask_port_speed(interview)
    tunnel = tunnel if tunnel and interview.is_complete else NamedTunnel(BASELINE)
    is_proven = kind in _OWN_KINDS or (kind in _PLAIN_KINDS and tunnel.name == BASELINE)
    conditions = Conditions(
        **dict(tunnel.traits()),
        medium=medium,
        link_speed_bps=speed_bps,
        ip_version=6 if sections.variable("route", "IP") == "6" else 4,
        payload="random",
        full_packets=True,
        devices={
            "router": DeviceConditions(
                kernel=device.firmware.kernel,
                cpu=device.model.cpu,
                cores=device.model.cores,
                governor=device.governor,
                tools=device.tools,
            )
        },
    )
    results = []
    for series in (each for each in all_series if each.name == SERVER):
        timing = {"duration_s": series.duration_s, "warmup_s": series.warmup_s}
        blank = Result(
            id=uuid5(upload.id, f"{SERVER} {series.direction}"),
            measured_at=None,
            virtual=device.virtual,
            model=device.model,
            firmware=device.firmware,
            topology="endpoint",
            tunnel=tunnel.name,
            options=tunnel.options,
            traffic="tcp",
            direction=series.direction,
            streams=1,
            status="failed",
            conditions=Conditions(**dict(conditions) | timing),
        )
        trials = [_on_link(trial, conditions, tunnel, is_proven=is_proven) for trial in series.trials]
        results.append(summarise(blank, trials, Repeats(len(trials))))
    return results


def _ask_tunnel(interview: questions.Interview, kind: str) -> NamedTunnel | None:
    position = len(interview.questions)
    tunnel = questions.ask_tunnel(interview)
    if not tunnel or not kind:
        return tunnel
    if (
        tunnel.name == "wireguard"
        or (kind == "tun" and tunnel.name == BASELINE)
        or (kind in _PLAIN_KINDS and tunnel.name not in _FROM_A_PLAIN_PORT)
    ):
        way = "a port with no tunnel" if kind in _PLAIN_KINDS else f"an interface of the kind {kind}"
        problem = (
            f"The traffic left the router through {way}. To measure a tunnel, give --server the address "
            "that the server has inside it."
        )
        interview.questions[position] = replace(interview.questions[position], problem=problem)
        interview.is_complete = False
    return tunnel


def _on_link(trial: Trial, conditions: Conditions, tunnel: NamedTunnel, *, is_proven: bool) -> Trial:
    """The counters show which interface the traffic crossed, and that is proof only if it names the tunnel."""
    if trial.path_verified and not is_proven:
        trial = trial.model_copy(update={"path_verified": None})
    if not (conditions.link_speed_bps and trial.throughput_bps and trial.payload_bytes):
        return trial
    headers = header_bytes("tcp", conditions.ip_version)
    # A tunnel's own headers fill what its segments leave of Ethernet's 1500 bytes, near enough.
    added_bytes = headers if tunnel.name == BASELINE else max(1500 - trial.payload_bytes, headers)
    percent = wire.utilisation_percent(
        conditions.link_speed_bps, None, trial.throughput_bps, trial.payload_bytes, added_bytes
    )
    return trial.model_copy(
        update={"link_utilisation_percent": percent, "bottleneck": find_bottleneck({}, percent)}
    )
