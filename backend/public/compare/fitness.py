"""What a tunnel is fit for, as it was set up. None is unknown."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from backend.bench.results.categories import UNKNOWN
from backend.bench.schema import Strict
from backend.bench.tunnels import tunnels
from backend.bench.tunnels.contract import Tunnel
from backend.public.compare.setups import Setup

_SECURITY = {
    "none": "not encrypted",
    "integrity": "integrity only",
    "obsolete": "obsolete cipher",
    "modern": "modern cipher",
}


@dataclass(frozen=True)
class Fitness:
    security: str | None
    crosses_nat: bool | None = None
    carries_ipv6: bool | None = None
    is_layer_2: bool | None = None
    overhead_bytes: int | None = None

    @property
    def is_modern(self) -> bool:
        return self.security == _SECURITY["modern"]

    @property
    def is_obsolete(self) -> bool:
        return self.security == _SECURITY["obsolete"]


@lru_cache(maxsize=1024)
def fitness_of(setup: Setup) -> Fitness:
    """The security is the result's own, whatever this installation's defaults are."""
    tunnel, options = tunnels().get(setup.tunnel), setup.typed_options()
    if tunnel is None or options is None:
        return Fitness(_SECURITY.get(setup.security))
    return fitness_with(tunnel, options, setup.security)


def fitness_with(tunnel: Tunnel[Any], options: Strict, security: str | None = None) -> Fitness:
    traits = tunnel.traits(options)
    return Fitness(
        _SECURITY.get(security or traits.security or UNKNOWN),
        tunnel.crosses_nat(options),
        tunnel.carries_ipv6(options),
        tunnel.is_layer_2(options),
        traits.overhead_bytes,
    )


def variants_of(tunnel: Tunnel[Any]) -> list[tuple[str, Fitness]]:
    """The defaults, and each single change of an option that changes what it is fit for or its overhead."""
    default = fitness_with(tunnel, tunnel.options())
    found = [("Defaults", default)]
    for name, field in tunnel.options.model_fields.items():
        values = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        for value in (True, False) if field.annotation is bool else values:
            try:
                fitness = fitness_with(tunnel, tunnel.options(**{name: value}))
            except ValidationError:
                continue
            if fitness != default:
                found.append((f"{name}: {str(value).lower()}", fitness))
    return found
