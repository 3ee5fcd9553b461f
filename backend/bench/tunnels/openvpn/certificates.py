"""Throwaway certificates for one tunnel."""

import base64
import math
import textwrap
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

# A router without a battery or internet may believe any date.
VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)
VALID_UNTIL = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


@dataclass(frozen=True)
class Identity:
    """All in PEM."""

    authority: str
    certificate: str
    key: str = field(repr=False)


class Authority:
    """Uses P-256 unless told otherwise, since an RSA signature takes a small router seconds."""

    def __init__(self, *, use_rsa: bool = False) -> None:
        self._use_rsa = use_rsa
        self._key = self._new_key()
        self._certificate = self._sign("authority", self._key)

    def issue(self, name: str) -> Identity:
        key = self._new_key()
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return Identity(self._certificate, self._sign(name, key), pem.decode())

    def _new_key(self) -> PrivateKey:
        return (
            rsa.generate_private_key(65537, 2048)
            if self._use_rsa
            else ec.generate_private_key(ec.SECP256R1())
        )

    def _sign(self, name: str, key: PrivateKey) -> str:
        certificate = (
            x509.CertificateBuilder()
            .subject_name(_distinguished(name))
            .issuer_name(_distinguished("authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(VALID_FROM)
            .not_valid_after(VALID_UNTIL)
            .add_extension(x509.BasicConstraints(ca=key is self._key, path_length=None), critical=True)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _distinguished(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"tunnelbench {name}")])


def dh_parameters() -> str:
    """The group ffdhe2048 in PEM, by its formula in RFC 7919. Finding a new group would take minutes."""
    spare_bits = 64
    scaled_e = sum((1 << 1918 + spare_bits) // math.factorial(term) for term in range(400)) >> spare_bits
    prime = 2**2048 - 2**1984 + (scaled_e + 560316) * 2**64 - 1
    # A DER sequence of two integers: the prime, and the generator 2.
    der = bytes.fromhex("30820108 02820101") + prime.to_bytes(257) + bytes.fromhex("020102")
    body = textwrap.fill(base64.b64encode(der).decode(), 64)
    return f"-----BEGIN DH PARAMETERS-----\n{body}\n-----END DH PARAMETERS-----\n"
