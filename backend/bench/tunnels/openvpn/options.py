"""OpenVPN's options, which of them go together, and what they add to a packet."""

from typing import Literal, Self

from pydantic import Field, model_validator

from backend.bench.schema import Strict
from backend.bench.tunnels.common import ETHERNET_BYTES, IP_BYTES, TCP_BYTES, UDP_BYTES, cbc_block_bytes

# OpenVPN's default, whatever the link: it keeps TCP within the outer MTU by lowering the MSS.
TUN_MTU = 1500
SMALLEST_SIZE_BYTES = 576
_HMAC_BYTES = {"none": 0, "md5": 16, "sha1": 20, "sha256": 32}
_TAG_BYTES = 16

Cipher = Literal[
    "aes-256-gcm", "aes-128-gcm", "chacha20-poly1305", "aes-128-cbc", "aes-256-cbc", "bf-cbc", "none"
]


class Options(Strict):
    device: Literal["tun", "tap", "tap-bridged"] = Field(
        default="tun", description="IP packets, Ethernet frames, or frames bridged to the router's LAN"
    )
    transport: Literal["udp", "tcp"] = Field(default="udp", description="What carries the tunnel")
    keying: Literal["tls", "static"] = Field(default="tls", description="Certificates, or one shared key")
    router_role: Literal["initiator", "listener"] = Field(
        default="initiator", description="Whether the router calls the server, or is called"
    )
    cipher: Cipher = Field(default="aes-256-gcm", description="The data channel's cipher. bf-cbc is obsolete")
    digest: Literal["none", "md5", "sha1", "sha256"] | None = Field(
        default=None,
        description="The HMAC's hash. If left out: none for GCM and ChaCha20, sha256 for AES-CBC, otherwise sha1",
    )
    compression: Literal["none", "lzo", "lz4"] = Field(
        default="none", description="Compress every packet, in both directions"
    )
    tun_mtu: int | None = Field(
        default=None, ge=SMALLEST_SIZE_BYTES, le=60000, description="The interface's MTU; 1500 if left out"
    )
    fragment: int | None = Field(
        default=None, ge=0, le=65535, description="Split datagrams larger than this inside OpenVPN; 0 is off"
    )
    mssfix: int | None = Field(
        default=None,
        ge=0,
        le=65535,
        description="Lower TCP's MSS to keep datagrams within this size; 0 is off",
    )
    socket_buffer_bytes: int | None = Field(
        default=None,
        ge=0,
        le=2**26,
        description="The socket's send and receive buffers; 0 is the system's size",
    )
    fast_io: bool = Field(default=False, description="Write without polling first")
    dco: bool = Field(default=False, description="Data channel offload: the router's kernel carries the data")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        over_tcp = self.transport == "tcp"
        reasons = {
            f"cannot use a static key with {self.cipher}, which needs TLS. Choose a CBC cipher, or none": (
                self.is_aead and self.keying == "static"
            ),
            f"cannot use a digest with {self.cipher}, which authenticates by itself": (
                self.is_aead and self.digest not in (None, "none")
            ),
            "cannot use fragment over TCP, which has no datagrams to split": over_tcp and self.fragment,
            "cannot use fast_io over TCP: it applies to UDP only": over_tcp and self.fast_io,
            f"needs a fragment of 0, or of at least {SMALLEST_SIZE_BYTES}": _is_tiny(self.fragment),
            f"needs an mssfix of 0, or of at least {SMALLEST_SIZE_BYTES}": _is_tiny(self.mssfix),
            f"cannot use dco with {self.cipher}: the kernel has only GCM and ChaCha20": (
                self.dco and not self.is_aead
            ),
            "cannot use dco with compression, which the kernel does not do": (
                self.dco and self.compression != "none"
            ),
            "cannot use dco with TAP: the kernel carries only IP packets": self.dco and self.device != "tun",
            "cannot use dco with fragment, which the kernel does not do": self.dco and self.fragment,
            "cannot use dco with mssfix, which the kernel does not do": self.dco and self.mssfix,
            "cannot use dco with fast_io: the daemon then writes no data": self.dco and self.fast_io,
        }
        for reason, applies in reasons.items():
            if applies:
                raise ValueError(reason)
        return self

    @property
    def is_aead(self) -> bool:
        return self.cipher.endswith(("gcm", "poly1305"))

    @property
    def hmac(self) -> str:
        if self.is_aead:
            return "none"
        return self.digest or ("sha256" if self.cipher.startswith("aes") else "sha1")

    def overhead_bytes(self, packet_bytes: int, oldest: tuple[int, ...] = (2, 6)) -> int:
        """For a packet that is neither split nor compressed. `oldest` is the older end's version."""
        if self.keying == "static":
            opcode_bytes, counter_bytes = 0, 8
        else:
            # From 2.6 two peers agree on a peer id, and from 2.7 on a longer counter.
            opcode_bytes = 4 if oldest >= (2, 6) else 1
            counter_bytes = 8 if oldest >= (2, 7) and self.is_aead and not self.dco else 4
        inside = counter_bytes + ETHERNET_BYTES * (self.device != "tun")
        inside += (self.compression != "none") + 4 * bool(self.fragment)
        if self.cipher.endswith("cbc"):
            block = cbc_block_bytes(self.cipher)
            padding = block - (inside + packet_bytes) % block
            inside += block + padding
        outside = IP_BYTES + (UDP_BYTES if self.transport == "udp" else TCP_BYTES + 2) + opcode_bytes
        return outside + inside + (_TAG_BYTES if self.is_aead else _HMAC_BYTES[self.hmac])


def _is_tiny(size_bytes: int | None) -> bool:
    return 0 < (size_bytes or 0) < SMALLEST_SIZE_BYTES
