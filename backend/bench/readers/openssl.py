"""Reads `openssl speed -mr`."""

import re

_SIZES = re.compile(r"^\+H((?::[0-9]{1,9})+)\s*$", re.MULTILINE)
_RATES = re.compile(r"^\+F:[0-9]+:[^:\n]*((?::[0-9]{1,15}\.[0-9]+)+)\s*$", re.MULTILINE)
PACKET_BYTES = 1408


def read_cipher_speed_bps(text: str) -> float | None:
    """For the block size that is nearest to a full packet. OpenSSL counts bytes."""
    sizes, rates = _SIZES.search(text), _RATES.search(text)
    if not sizes or not rates:
        return None
    by_size = dict(zip(map(int, sizes[1].split(":")[1:]), map(float, rates[1].split(":")[1:]), strict=False))
    return 8 * by_size[min(by_size, key=lambda size: abs(size - PACKET_BYTES))] or None
