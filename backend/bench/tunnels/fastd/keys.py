"""Key pairs for fastd. Its curve is Curve25519 in an Edwards form of its own, which no library offers.

The arithmetic is not constant-time, which is acceptable for keys that protect one benchmark's filler.
"""

import secrets

_PRIME = 2**255 - 19
# a x^2 + y^2 = 1 + d x^2 y^2
_A, _D = 486664, 486660
_BASE = (
    0x547C4350219F5E19DD26A3D6668B74346A8EB726EB2396E1228CFA397FFE6BD4,
    4 * pow(5, -1, _PRIME) % _PRIME,
)
Point = tuple[int, int]


def new_secret() -> str:
    scalar = secrets.randbits(251) << 3 | 1 << 254
    return scalar.to_bytes(32, "little").hex()


def public_key(secret: str) -> str:
    point: Point = (0, 1)
    for bit in f"{int.from_bytes(bytes.fromhex(secret), 'little'):b}":
        point = _add(point, point)
        if bit == "1":
            point = _add(point, _BASE)
    x, y = point
    return (x | (y & 1) << 255).to_bytes(32, "little").hex()


def _add(first: Point, second: Point) -> Point:
    (x1, y1), (x2, y2) = first, second
    product = _D * x1 * x2 * y1 * y2 % _PRIME
    return (
        (x1 * y2 + y1 * x2) * pow(1 + product, -1, _PRIME) % _PRIME,
        (y1 * y2 - _A * x1 * x2) * pow(1 - product, -1, _PRIME) % _PRIME,
    )
