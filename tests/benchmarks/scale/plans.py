"""What the people of a generated site measure: a few plans that most run, and a long tail."""

import itertools
import json
from typing import NamedTuple

from backend.bench.tunnels import tunnels


class Case(NamedTuple):
    """Options and settings are JSON, so that a case can be a key."""

    tunnel: str
    options: str = "{}"
    settings: str = "{}"
    topology: str = "forwarding"
    traffic: str = "tcp"
    direction: str | None = "download"
    streams: int | None = 1
    asked_payload_bytes: int | None = None
    offered_bps: float | None = None


def _traffic(*directions, **fields):
    return [{"direction": each, **fields} for each in directions or ("download", "upload")]


TCP = _traffic()
PING = [{"traffic": "ping", "direction": None, "streams": None}]
EVERYDAY = [*TCP, *_traffic(streams=4), *PING]
UDP = [
    *(each for size in (64, 512, None) for each in _traffic(traffic="udp-search", asked_payload_bytes=size)),
    *(each for rate in (10e6, 50e6) for each in _traffic("download", traffic="udp", offered_bps=rate)),
]
CIPHERS = ("aes-128-gcm", "aes-256-gcm", "chacha20-poly1305", "aes-128-cbc")
OPENVPN_VARIANTS = [{"transport": "tcp"}, {"dco": True}, {"compression": "lz4"}, {"fast_io": True}]


def _plan(names, traffic, options=({},), settings=({},), **fields):
    return [
        Case(name, json.dumps(option), json.dumps(setting), **each, **fields)
        for name, option, setting, each in itertools.product(names, options, settings, traffic)
    ]


def plans():
    """Each with the weight by which it is chosen."""
    usual = ["none", "wireguard", "openvpn", "ipsec"]
    rare = sorted(set(tunnels()) - set(usual))
    return [
        (30, _plan(["wireguard"], TCP)),
        (22, _plan(["none", "wireguard"], TCP)),
        (12, _plan(["wireguard"], TCP[:1], topology="loopback")),
        (10, _plan(["wireguard", "openvpn"], TCP)),
        (8, _plan(["openvpn"], TCP)),
        (6, _plan(["wireguard", "openvpn"], TCP, topology="endpoint")),
        (4, _plan(usual, EVERYDAY)),
        (3, _plan(["none", "wireguard"], TCP, settings=[{}, {"flow_offloading": True}])),
        (2, _plan(["openvpn", "ipsec"], TCP[:1], options=[{"cipher": each} for each in CIPHERS])),
        (1, _plan(["openvpn"], TCP, options=OPENVPN_VARIANTS)),
        (1, _plan(["wireguard"], TCP, settings=[{"ip_version": 6}, {"nat": False}, {"tunnel_mtu": 1280}])),
        (1, _plan(["wireguard", "ipsec"], TCP, topology="site-to-site")),
        (0.7, _plan(["none", "wireguard"], UDP)),
        (0.3, _plan([*usual, *rare], TCP)),
        *((0.5 / rank, _plan([name], EVERYDAY)) for rank, name in enumerate(rare, 1)),
        *((0.1 / rank, _plan([name], UDP)) for rank, name in enumerate([*usual[2:], *rare], 1)),
    ]
