"""What a plan may change on the devices for one case. Whatever it leaves out stays as the device has it."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from backend.bench.plans.sweeps import Sweep, combinations, spell
from backend.bench.schema import Scalar, Strict

Offload = Literal["tso", "gso", "gro"]
Where = Literal["link", "tunnel"]
OFFLOADS: tuple[Offload, ...] = ("tso", "gso", "gro")
# Below this, Linux takes a port's IPv6 addresses away, and raising the MTU again does not bring them back.
SMALLEST_IPV6_MTU = 1280

LinkMtu = Annotated[int, Field(ge=SMALLEST_IPV6_MTU, le=9216, strict=True)]
TunnelMtu = Annotated[int, Field(ge=576, le=60000, strict=True)]
Switch = Sweep[bool | None] | None


class Settings(Strict):
    link_mtu: int | None = None
    tunnel_mtu: int | None = None
    link_tso: bool | None = None
    link_gso: bool | None = None
    link_gro: bool | None = None
    tunnel_tso: bool | None = None
    tunnel_gso: bool | None = None
    tunnel_gro: bool | None = None
    firewall: bool | None = None
    nat: bool | None = None
    flow_offloading: bool | None = None
    ip_version: Literal[4, 6] | None = None

    @property
    def given(self) -> dict[str, Scalar]:
        return self.model_dump(exclude_none=True)

    def offloads(self, where: Where) -> dict[Offload, bool]:
        values = {name: getattr(self, f"{where}_{name}") for name in OFFLOADS}
        return {name: value for name, value in values.items() if value is not None}

    def without(self, *prefixes: str) -> "Settings":
        return self.model_copy(update={name: None for name in self.given if name.startswith(prefixes)})

    def __str__(self) -> str:
        return ", ".join(spell(name, value) for name, value in self.given.items())


class SettingsChoice(Strict):
    """`{link_mtu: [1500, 1600], firewall: off}`. In a list, null stands for the device's own setting."""

    link_mtu: Sweep[LinkMtu | None] | None = Field(
        default=None, description="Of the router's and the server's ports that face each other"
    )
    tunnel_mtu: Sweep[TunnelMtu | None] | None = Field(default=None, description="Of both ends")
    link_tso: Switch = Field(default=None, description="TCP segmentation offload on those two ports")
    link_gso: Switch = Field(default=None, description="Generic segmentation offload on those two ports")
    link_gro: Switch = Field(default=None, description="Generic receive offload on those two ports")
    tunnel_tso: Switch = Field(default=None, description="TCP segmentation offload on both tunnel ends")
    tunnel_gso: Switch = Field(default=None, description="Generic segmentation offload on both tunnel ends")
    tunnel_gro: Switch = Field(default=None, description="Generic receive offload on both tunnel ends")
    firewall: Switch = Field(
        default=None,
        description="Off takes the test's packets past the router's rules and connection tracking",
    )
    nat: Switch = Field(default=None, description="Whether the router masquerades the client")
    flow_offloading: Switch = Field(default=None, description="For the connections that the router forwards")
    ip_version: Sweep[Literal[4, 6]] | None = Field(
        default=None, description="Of the test traffic. The tunnel itself always runs over IPv4."
    )

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        """Every value meets every other, so the combinations need not be listed."""
        has_nat, has_ipv6 = any(self.nat or []), 6 in (self.ip_version or [])
        if False in (self.firewall or []) and (has_nat or any(self.flow_offloading or [])):
            raise ValueError(
                "nat and flow_offloading need connection tracking, which `firewall: off` bypasses. "
                "Give the combinations that you want as a list of settings"
            )
        if has_ipv6 and has_nat:
            raise ValueError("nat is for IPv4 only, so it cannot be on with ip_version 6")
        if has_ipv6 and any(mtu and mtu < SMALLEST_IPV6_MTU for mtu in self.tunnel_mtu or []):
            raise ValueError(f"IPv6 needs a tunnel_mtu of at least {SMALLEST_IPV6_MTU}")
        return self

    def variants(self) -> Iterator[Settings]:
        return (Settings(**values) for values in combinations(dict(self)))
