"""Takes the lab's addresses and host names out of text that will be public."""

import re
from collections.abc import Mapping
from ipaddress import IPv6Address

from backend.bench.facts import Facts
from backend.bench.testbeds import Place

_ADDRESS = re.compile(r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
_MAC = re.compile(r"\b[0-9a-f]{2}(?::[0-9a-f]{2}){5}\b", re.IGNORECASE)
_IPV6_CANDIDATE = re.compile(r"\b[0-9a-f]{4}(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4}\b", re.IGNORECASE)
_HOST_NAME = re.compile(r'("system_info":\s*"\w+ |sudo: unable to resolve host )[^\s"]+')
# Before 3.2, iperf3 began its cookie with the caller's host name.
_COOKIE = re.compile(r'("cookie":\s*")(?![a-z2-7]{36}")[^"]+')


def redact(text: str, facts: Mapping[Place, Facts]) -> str:
    """A device's address becomes its place, so the text still shows who talked to whom."""
    places = {
        str(address.ip): place
        for place, each in facts.items()
        for link in each.interfaces
        for address in link.addresses
    }
    text = _ADDRESS.sub(lambda match: f"[{places.get(match[0], 'address')}]", text)
    text = _IPV6_CANDIDATE.sub(_hide_ipv6, _MAC.sub("[mac]", text))
    return _COOKIE.sub(r"\1[host]", _HOST_NAME.sub(r"\1[host]", text))


def _hide_ipv6(match: re.Match[str]) -> str:
    try:
        IPv6Address(match[0])
    except ValueError:
        return match[0]
    return "[address]"
