"""Values that a plan gives one or several of."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from backend.bench.schema import Scalar

MAX_CASES = 500
# Before a fractional design thins them out.
MAX_COMBINATIONS = 16 * MAX_CASES

T = TypeVar("T")


def lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [lower(each) for each in (value if isinstance(value, list | tuple) else [value])]


Sweep = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1, max_length=MAX_CASES)]


def combinations(sweeps: Mapping[str, Sequence[Any] | None]) -> Iterator[dict[str, Any]]:
    """The last sweep varies fastest. One that was left out is left out here too."""
    given = {name: values for name, values in sweeps.items() if values}
    check_case_count(math.prod(map(len, given.values())), MAX_COMBINATIONS)
    for values in itertools.product(*given.values()):
        yield dict(zip(given, values, strict=True))


def bounded(variants: Iterable[T]) -> list[T]:
    """Stops counting early, so that a short plan cannot take minutes to refuse."""
    found = list(itertools.islice(variants, MAX_COMBINATIONS + 1))
    if len(found) > MAX_COMBINATIONS:
        raise ValueError(
            f"it has thousands of cases, and the limit is {MAX_CASES}. Sweep fewer values, or split the plan"
        )
    return found


def distinct(values: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(values))


def check_case_count(count: int, limit: int = MAX_CASES) -> None:
    if count > limit:
        raise ValueError(
            f"it has {count} cases, and the limit is {MAX_CASES}. Sweep fewer values, or split the plan"
        )


def spell(name: str, value: Scalar) -> str:
    """As a plan would state it: `firewall off`."""
    return f"{name} {('on' if value else 'off') if isinstance(value, bool) else value}"
