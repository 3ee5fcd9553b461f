"""A tunnel, with the values that a plan gives its options."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ValidationError, field_validator, model_validator

from backend.bench.documents import describe_problem, suggest
from backend.bench.plans.sweeps import Sweep, combinations
from backend.bench.schema import Scalar, Strict
from backend.bench.tunnels import tunnels


def _single(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise ValueError("should be one word or number. Put several in one pair of brackets: [a, b]")
    return value


def count_variants(choice: Any) -> int:
    """Of a choice that has not been validated yet."""
    options = choice.get("options") if isinstance(choice, dict) else None
    sweeps = options.values() if isinstance(options, dict) else []
    return math.prod(len(each) for each in sweeps if isinstance(each, list))


class TunnelChoice(Strict):
    """`wireguard`, or `{tunnel: openvpn, options: {cipher: [aes-128-gcm, aes-256-gcm]}}`."""

    tunnel: str
    options: dict[str, Sweep[Annotated[Scalar, BeforeValidator(_single)]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"tunnel": value} if isinstance(value, str) else value

    @field_validator("tunnel")
    @classmethod
    def _known(cls, name: str) -> str:
        name = name.strip().lower()
        if "," in name:
            raise ValueError(f"put several tunnels in brackets: [{name[:60]}]")
        if name not in tunnels():
            raise ValueError(f"there is no tunnel {name[:40]!r}. {suggest(name, tunnels())}")
        return name

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        known = tunnels()[self.tunnel].options.model_fields
        for name in self.options.keys() - known.keys():
            hint = suggest(name, known) if known else "It has no options."
            raise ValueError(f"{self.tunnel} has no option {name[:40]!r}. {hint}")
        try:
            list(self.variants())
        except ValidationError as error:
            raise ValueError(f"{self.tunnel} {describe_problem(error.errors()[0])}") from None
        return self

    def variants(self) -> Iterator[dict[str, Scalar]]:
        """Each combination of the options, with the defaults filled in."""
        schema = tunnels()[self.tunnel].options
        # In the tunnel's own order, so that case numbers do not depend on how the plan was stored.
        for values in combinations({name: self.options.get(name) for name in schema.model_fields}):
            yield schema(**values).model_dump(mode="json")
