"""Two-level factorial designs. A factor's first value in the plan is its low level."""

import functools
import itertools
import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from backend.bench.documents import suggest
from backend.bench.plans.cases import Case
from backend.bench.plans.sweeps import distinct, lower
from backend.bench.schema import Label, Scalar, Strict

Word = frozenset[int]
LETTERS = "ABCDEFGH"


class Design(Strict):
    """`{factors: [device, transport, cipher], fraction: 2}` runs half of the eight combinations."""

    factors: list[Annotated[Label, BeforeValidator(lower)]] = Field(
        min_length=2,
        max_length=len(LETTERS),
        description="Options, settings or traffic fields, each of which the plan gives two values",
    )
    fraction: Literal[1, 2, 4, 8, 16] = Field(
        default=1, description="1 is the full design, 2 a half of it, 4 a quarter"
    )

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        count = len(self.factors)
        if len(set(self.factors)) < count:
            raise ValueError("a factor is named twice")
        if 2**count // self.fraction <= count:
            raise ValueError(
                f"1/{self.fraction} of the design has too few runs to tell {count} factors apart. "
                "Lower the fraction"
            )
        return self

    @property
    def generators(self) -> tuple[Word, ...]:
        return _least_aliased(len(self.factors), int(math.log2(self.fraction)))

    @property
    def defining_relation(self) -> str:
        """`I = ABCDE`, with the factors lettered in their order. Empty for a full design."""
        words = ["".join(LETTERS[each] for each in sorted(word)) for word in _products(self.generators)]
        return " = ".join(["I", *sorted(words, key=lambda word: (len(word), word))]) if words else ""

    def select(self, cases: list[Case]) -> list[Case]:
        """A case that lacks a factor, as a ping lacks a payload, stands for both of its levels."""
        points = [case.factors for case in cases]
        lows = [_levels(name, points)[0] for name in self.factors]
        words = _products(self.generators)

        def belongs(point: dict[str, Scalar]) -> bool:
            signs = {
                index: -1 if point[name] == lows[index] else 1
                for index, name in enumerate(self.factors)
                if name in point
            }
            return all(math.prod(signs[each] for each in word) == 1 for word in words if word <= signs.keys())

        self._check_complete(points)
        return [case for case, point in zip(cases, points, strict=True) if belongs(point)]

    def _check_complete(self, points: list[dict[str, Scalar]]) -> None:
        whole = [point for point in points if point.keys() >= set(self.factors)]
        found = len({tuple(point[name] for name in self.factors) for point in whole})
        if found < 2 ** len(self.factors):
            raise ValueError(
                f"the design needs all {2 ** len(self.factors)} combinations of its factors, "
                f"and the plan has {found}"
            )


def _levels(name: str, points: list[dict[str, Scalar]]) -> list[Scalar]:
    levels = distinct(point[name] for point in points if name in point)
    if not levels:
        known = distinct(each for point in points for each in point)
        raise ValueError(f"the design's factor {name[:40]!r} is not in the plan. {suggest(name, known)}")
    if len(levels) != 2:
        raise ValueError(f"the design's factor {name} needs two values, and the plan gives it {len(levels)}")
    return levels


def _products(generators: tuple[Word, ...]) -> list[Word]:
    """Every interaction that the fraction cannot tell from the mean."""
    return [
        functools.reduce(frozenset.symmetric_difference, chosen)
        for size in range(1, len(generators) + 1)
        for chosen in itertools.combinations(generators, size)
    ]


@functools.cache
def _least_aliased(factor_count: int, generator_count: int) -> tuple[Word, ...]:
    """The design of minimum aberration: its shortest words are as long, and as few, as can be."""
    free = factor_count - generator_count
    interactions = [each for size in range(2, free + 1) for each in itertools.combinations(range(free), size)]
    candidates = (
        tuple(frozenset([*each, free + index]) for index, each in enumerate(chosen))
        for chosen in itertools.combinations(interactions, generator_count)
    )
    return max(candidates, key=lambda generators: sorted(map(len, _products(generators))))
