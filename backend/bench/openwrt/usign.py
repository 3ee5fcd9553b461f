"""`sha256sums`, and the usign signature that vouches for it.

A public key or a signature is a comment line, then `Ed`, a key's id and Ed25519 bytes in base64.
"""

import base64
import binascii
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from backend.bench.documents import decode
from backend.bench.openwrt.answers import Refused

_ALGORITHM = b"Ed"
_COMMENT = "untrusted comment:"
_ID_END = 10
_KEY_BYTES = 32
_SIGNATURE_BYTES = 64


class BadSignature(Refused):
    pass


@dataclass(frozen=True)
class PublicKey:
    id: str
    material: bytes


def read_key(data: bytes, what: str = "The key") -> PublicKey:
    if not (parts := _unpack(data, _KEY_BYTES)):
        raise Refused(
            f"{what} is not a usign public key, which is an `{_COMMENT}` line and 56 characters starting with RW."
        )
    return PublicKey(*parts)


def verify(message: bytes, signature: bytes, keys: Iterable[PublicKey]) -> str:
    """The id of the key that signed it."""
    if not (parts := _unpack(signature, _SIGNATURE_BYTES)):
        raise BadSignature("The signature of sha256sums is damaged, or is not a usign signature.")
    id, material = parts
    named = [key for key in keys if key.id == id]
    if not named:
        raise Refused(
            f"sha256sums is signed with the key {id}, which is not trusted. If OpenWrt's keyring has "
            f"usign/{id}, put that file in the folder of trusted keys (TUNNELBENCH_USIGN_KEYS)."
        )
    if not any(_has_signed(key, message, material) for key in named):
        raise BadSignature(f"The signature of sha256sums is wrong: the key {id} did not sign this file.")
    return id


def pack(id: str, material: bytes, comment: str) -> bytes:
    """A key's file, or a signature's."""
    line = base64.b64encode(_ALGORITHM + bytes.fromhex(id) + material).decode()
    return f"{_COMMENT} {comment}\n{line}\n".encode()


def _has_signed(key: PublicKey, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key.material).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def _unpack(data: bytes, material_bytes: int) -> tuple[str, bytes] | None:
    lines = [line for line in decode(data).splitlines() if not " ".join(line.split()).startswith(_COMMENT)]
    try:
        packed = base64.b64decode("".join("".join(lines).split()).encode(), validate=True)
    except binascii.Error:
        return None
    if not packed.startswith(_ALGORITHM) or len(packed) != _ID_END + material_bytes:
        return None
    return packed[len(_ALGORITHM) : _ID_END].hex(), packed[_ID_END:]


def find_checksum(data: bytes, path: str) -> str | None:
    """A path that is listed with two hashes has none. The file is not split: it can have a million lines."""
    line = rb"^([0-9a-fA-F]{64}) [ *]" + re.escape(path.encode()) + rb"\r?$"
    hashes = {each[1].decode().lower() for each in re.finditer(line, data, re.MULTILINE)}
    return hashes.pop() if len(hashes) == 1 else None
