"""ESP (RFC 4303) with keys set by hand, so that no IKE daemon is needed:

| ESP 8 | IV | payload | padding | trailer 2 | integrity check |
"""

import re
import secrets
import shlex
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from backend.bench.devices.testbeds import Place
from backend.bench.needs import Module, Need
from backend.bench.schema import Strict
from backend.bench.steps import Change, File, Step
from backend.bench.tunnels.common import IP_FULL, first_unseen, lines, number_of, script, security_of
from backend.bench.tunnels.contract import End, Evidence, Link, Traits, Tunnel

ESP_PROTOCOL = 50
XFRM = Module("xfrm_user", "kmod-ipsec")
ESP = Module("esp4", "kmod-ipsec4")
GCM = Module("gcm", "kmod-crypto-gcm")
# ESP makes the IVs of GCM and ChaCha20 with it. OpenWrt builds GCM into its kernels, but not this.
SEQIV = Module("seqiv", "kmod-crypto-seqiv")
# The first only joins the other two, which OpenWrt has in each processor's own code alone.
CHACHA = (
    Module("chacha20poly1305", "kmod-crypto-chacha20poly1305", packaged_since=(22, 3)),
    Module(
        "libchacha",
        "kmod-crypto-lib-chacha20",
        other_names=("chacha-neon", "chacha-mips"),
        packaged_since=(21, 2),
    ),
    Module(
        "libpoly1305",
        "kmod-crypto-lib-poly1305",
        other_names=("poly1305-arm", "poly1305-neon", "poly1305-mips"),
        packaged_since=(21, 2),
    ),
)
SHA256 = Module("sha256_generic", "kmod-crypto-sha256", other_names=("sha256",))
# Those packages load nothing by themselves.
_LOAD_CHACHA = (
    'for each in "/lib/modules/$(uname -r)"/chacha-*.ko "/lib/modules/$(uname -r)"/poly1305-*.ko; do '
    '[ ! -e "$each" ] || modprobe "$(basename "$each" .ko)"; done; true'
)
_NO_CHACHA = (
    "The {}'s kernel refused ESP with ChaCha20-Poly1305. OpenWrt has its parts only for x86-64, Arm and 32-bit "
    "MIPS, from 22.03 to 25.12. Choose aes-128-gcm."
)
_HEADER_BYTES = 8
_TRAILER_BYTES = 2
_AEAD_TAG_BYTES = 16


@dataclass(frozen=True)
class _Cipher:
    kernel_name: str
    key_bytes: int
    """With the salt, for those that have one."""
    iv_bytes: int
    block_bytes: int = 4
    aead_modules: tuple[Module, ...] = ()


@dataclass(frozen=True)
class _Digest:
    key_bytes: int
    check_bytes: int


_CIPHERS = {
    "aes-128-gcm": _Cipher("rfc4106(gcm(aes))", 20, 8, aead_modules=(GCM, SEQIV)),
    "aes-256-gcm": _Cipher("rfc4106(gcm(aes))", 36, 8, aead_modules=(GCM, SEQIV)),
    "chacha20-poly1305": _Cipher("rfc7539esp(chacha20,poly1305)", 36, 8, aead_modules=(*CHACHA, SEQIV)),
    "aes-128-cbc": _Cipher("cbc(aes)", 16, 16, block_bytes=16),
    "aes-256-cbc": _Cipher("cbc(aes)", 32, 16, block_bytes=16),
    "none": _Cipher("ecb(cipher_null)", 0, 0),
}
_DIGESTS = {"sha1": _Digest(20, 12), "sha256": _Digest(32, 16)}


class EspOptions(Strict):
    cipher: Literal[
        "aes-128-gcm", "aes-256-gcm", "aes-128-cbc", "aes-256-cbc", "chacha20-poly1305", "none"
    ] = Field(default="aes-128-gcm", description="ESP's cipher; `none` only authenticates")
    digest: Literal["sha1", "sha256"] | None = Field(
        default=None,
        description="The HMAC's hash. If left out: none for GCM and ChaCha20, sha256 for CBC, sha1 with no cipher",
    )

    @model_validator(mode="after")
    def _check_digest(self) -> Self:
        if self.digest and _CIPHERS[self.cipher].aead_modules:
            raise ValueError(f"cannot use a digest with {self.cipher}, which authenticates by itself")
        return self

    @property
    def hmac(self) -> str | None:
        if _CIPHERS[self.cipher].aead_modules:
            return None
        return self.digest or ("sha1" if self.cipher == "none" else "sha256")

    @property
    def modules(self) -> tuple[Module, ...]:
        return XFRM, ESP, *((SHA256,) if self.hmac == "sha256" else _CIPHERS[self.cipher].aead_modules)

    @property
    def esp_bytes(self) -> int:
        """Without padding, which the largest payload does not need."""
        check_bytes = _DIGESTS[self.hmac].check_bytes if self.hmac else _AEAD_TAG_BYTES
        return _HEADER_BYTES + _CIPHERS[self.cipher].iv_bytes + _TRAILER_BYTES + check_bytes

    def largest_payload(self, room_bytes: int) -> int:
        encrypted_bytes = room_bytes - self.esp_bytes + _TRAILER_BYTES
        return encrypted_bytes - encrypted_bytes % _CIPHERS[self.cipher].block_bytes - _TRAILER_BYTES


class Associations:
    """One for each direction, with new keys."""

    def __init__(self, link: Link, options: EspOptions, mode: Literal["tunnel", "transport"]) -> None:
        self._link = link
        self._options = options
        self._mode = mode
        self._algorithms = {end.place: _algorithms(options) for end, _ in link.ends}

    def steps(self, end: End, peer: End, policies: list[str], state_words: str = "") -> list[Step]:
        """Each policy is a selector with its direction, as `ip xfrm policy delete` takes it."""
        number = number_of(self._link)
        add, delete = [], []
        for sender, receiver in ((end, peer), (peer, end)):
            state = (
                f"src {sender.outer} dst {receiver.outer} proto esp spi {number + (sender.place == 'server')}"
            )
            settings = f"reqid {number} mode {self._mode} replay-window 32 {self._algorithms[sender.place]}"
            add.append(f"xfrm state add {state} {settings} {state_words}")
            delete.append(f"xfrm state delete {state}")
        for policy in policies:
            sender, receiver = (end, peer) if "dir out" in policy else (peer, end)
            template = f"src {sender.outer} dst {receiver.outer} proto esp reqid {number} mode {self._mode}"
            add.append(f"xfrm policy add {policy} tmpl {template}")
            delete.append(f"xfrm policy delete {policy}")
        # The set-up may have stopped halfway, so what counts is that nothing is left.
        undo = (
            f"printf '%s\\n' {shlex.join(reversed(delete))} | ip -force -batch - 2>/dev/null; "
            f"! {{ ip xfrm state; ip xfrm policy; }} | grep -qw 'reqid {number}'"
        )
        is_openwrts_chacha = end.facts.openwrt and self._options.cipher == "chacha20-poly1305"
        return [
            *([Change(end.place, script(_LOAD_CHACHA))] if is_openwrts_chacha else []),
            File(end.place, "esp.batch", lines(*add)),
            Change(
                end.place,
                ("ip", "-batch", "esp.batch"),
                undo=script(undo),
                module=first_unseen(end, *self._options.modules),
                must_undo=True,
                unsupported=_NO_CHACHA.format(end.place) if is_openwrts_chacha else None,
            ),
        ]


def _algorithms(options: EspOptions) -> str:
    cipher = _CIPHERS[options.cipher]
    key = f"0x{secrets.token_hex(cipher.key_bytes)}" if cipher.key_bytes else '""'
    if not options.hmac:
        return f"aead {cipher.kernel_name} {key} {_AEAD_TAG_BYTES * 8}"
    digest = _DIGESTS[options.hmac]
    hmac = f"hmac({options.hmac}) 0x{secrets.token_hex(digest.key_bytes)} {digest.check_bytes * 8}"
    return f"auth-trunc {hmac} enc {cipher.kernel_name} {key}"


class EspTunnel(Tunnel[EspOptions]):
    options = EspOptions
    needs: ClassVar[tuple[Need, ...]] = (IP_FULL, XFRM, ESP, GCM, SEQIV)
    other_needs: ClassVar[tuple[Need, ...]] = (*CHACHA, SHA256)
    module: ClassVar[Module]
    """Of its interface."""
    other_header_bytes: ClassVar[int]
    """What a packet gains besides ESP."""

    def needs_on(self, place: Place, options: EspOptions) -> tuple[Need, ...]:
        return IP_FULL, *options.modules, self.module

    def crosses_nat(self, options: EspOptions) -> bool:
        """With IKE and ESP inside UDP (RFC 3948), which adds 8 bytes to what is measured here."""
        return True

    def traits(self, options: EspOptions) -> Traits:
        return Traits(
            datapath="kernel",
            outer_transport="ip",
            security=security_of(options.cipher, options.hmac) if options.hmac else "modern",
            cipher=options.cipher,
            compression="none",
            overhead_bytes=self.other_header_bytes + options.esp_bytes,
        )

    def evidence(self, link: Link, options: EspOptions) -> list[Evidence]:
        """Both directions must have the algorithms, and must have carried packets."""
        ask = script(
            "ip -s xfrm state list reqid \"$1\" | sed 's/ 0x[0-9a-f]*//g' | "
            "grep -E '^[[:space:]]*(aead|auth-trunc|enc|[0-9]+.bytes)'",
            number_of(link),
        )
        cipher = _CIPHERS[options.cipher]
        state = rf"hmac\({options.hmac}\).*\n\s*enc " if options.hmac else "aead "
        key = rf" \({cipher.key_bytes * 8} bits\)" if cipher.key_bytes else ""
        state += rf"{re.escape(cipher.kernel_name)}{key}.*\n\s*[1-9]\d*\(bytes\).*"
        claim = (
            f"ESP with {' and '.join(filter(None, [options.cipher, options.hmac]))} carries both directions"
        )
        return [Evidence(end.place, ask, rf"{state}\n.*{state}", claim) for end, _ in link.ends]
