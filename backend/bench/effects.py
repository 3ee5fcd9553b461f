"""The effects of a two-level factorial design, whole or a regular fraction, by the sign table."""

import itertools
import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

from backend.bench.errors import UserError

MAX_FACTORS = 15

Signs = tuple[int, ...]
Term = tuple[int, ...]


class Factor(NamedTuple):
    name: str
    low: str
    high: str


class Observation(NamedTuple):
    levels: tuple[str, ...]
    value: float


@dataclass(frozen=True)
class Effect:
    factors: tuple[str, ...]
    letters: str
    effect: float
    """The step from the mean to the high level, which is half of the difference between the levels."""
    percent: float | None
    """Of all variation. None if the response never varied."""
    aliases: tuple[str, ...]
    """What the design cannot tell it from, in letters: `ABDE`, or `-ABDE` with the opposite sign."""
    low: float | None
    high: float | None

    @property
    def may_be_chance(self) -> bool:
        return self.low is not None and self.high is not None and self.low <= 0 <= self.high


@dataclass(frozen=True)
class Analysis:
    factors: list[Factor]
    mean: float
    effects: list[Effect]
    """The largest first."""
    defining_relation: str
    """`I = ABCDE`. Empty for a full design."""
    error_percent: float | None
    """The share of the variation that lies between replications, if there are any."""
    combinations: int
    observations: int

    @property
    def lettered_factors(self) -> list[tuple[str, Factor]]:
        return list(zip(ascii_uppercase, self.factors, strict=False))


def analyse(
    factors: Sequence[Factor], observations: Iterable[Observation], *, unordered: Collection[str] = ()
) -> Analysis:
    """Observations with the same levels are replications. Each combination weighs the same, however many it has.

    An `unordered` factor has no natural low level. Its levels are swapped if that takes a minus out of the
    defining relation, as is the custom.
    """
    if not 1 <= len(factors) <= MAX_FACTORS:
        raise UserError(f"A design needs 1 to {MAX_FACTORS} factors, and this one has {len(factors)}.")
    cells: dict[tuple[str, ...], list[float]] = {}
    for levels, value in observations:
        cells.setdefault(levels, []).append(value)
    factors = _oriented(list(factors), list(cells), unordered)
    identity, classes = _alias_classes(factors, list(cells))
    means = [statistics.fmean(values) for values in cells.values()]
    effects = {
        signs: math.fsum(sign * mean for sign, mean in zip(signs, means, strict=True)) / len(cells)
        for signs in classes
    }
    count = sum(map(len, cells.values()))
    freedom = count - len(cells)
    # The harmonic mean makes this the usual analysis where every combination has as many replications.
    weight = len(cells) * statistics.harmonic_mean([len(values) for values in cells.values()])
    error = math.fsum(
        (each - mean) ** 2 for values, mean in zip(cells.values(), means, strict=True) for each in values
    )
    varies = len({each for values in cells.values() for each in values}) > 1
    total = error + weight * math.fsum(effect**2 for effect in effects.values()) if varies else 0
    margin = _student(freedom) * math.sqrt(error / freedom / weight) if freedom else None

    def described(signs: Signs, effect: float) -> Effect:
        (term, _), *aliases = classes[signs]
        return Effect(
            factors=tuple(factors[index].name for index in term),
            letters=_letters(term, 1),
            effect=effect,
            percent=100 * weight * effect**2 / total if total else None,
            aliases=tuple(_letters(*alias) for alias in aliases),
            low=None if margin is None else effect - margin,
            high=None if margin is None else effect + margin,
        )

    words = [_letters(*word) for word in identity]
    return Analysis(
        factors=factors,
        mean=statistics.fmean(means),
        # Rounded, so that equal effects keep their order whatever the order of the observations.
        effects=sorted(
            itertools.starmap(described, effects.items()), key=lambda each: -round(each.percent or 0, 9)
        ),
        defining_relation=" = ".join(["I", *words]) if words else "",
        error_percent=100 * error / total if freedom and total else None,
        combinations=len(cells),
        observations=count,
    )


def _student(freedom: int) -> float:
    # Imported here to keep scipy out of the start-up of pages.
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def _letters(term: Term, sign: int) -> str:
    return "-" * (sign < 0) + "".join(ascii_uppercase[index] for index in term)


def _oriented(factors: list[Factor], runs: list[tuple[str, ...]], unordered: Collection[str]) -> list[Factor]:
    if not unordered:
        return factors
    identity, _ = _alias_classes(factors, runs)
    # A word's last factor is the product of those before it. Each generator has only one such factor.
    generated = {term[-1] for term, _ in identity}
    negative = {term[-1] for term, sign in identity if sign < 0 and not generated.intersection(term[:-1])}
    return [
        Factor(each.name, each.high, each.low) if index in negative and each.name in unordered else each
        for index, each in enumerate(factors)
    ]


def _alias_classes(
    factors: list[Factor], runs: list[tuple[str, ...]]
) -> tuple[list[tuple[Term, int]], dict[Signs, list[tuple[Term, int]]]]:
    """The terms whose sign never changes, and the others by their column of signs, the shortest first."""
    for index, factor in enumerate(factors):
        if factor.low == factor.high or {run[index] for run in runs} != {factor.low, factor.high}:
            raise UserError(f"The factor {factor.name} needs figures at exactly two levels.")
    columns: dict[Term, Signs] = {(): (1,) * len(runs)}
    identity: list[tuple[Term, int]] = []
    classes: dict[Signs, list[tuple[Term, int]]] = {}
    for size in range(1, len(factors) + 1):
        for term in itertools.combinations(range(len(factors)), size):
            last, before = term[-1], columns[term[:-1]]
            signs = columns[term] = tuple(
                sign if run[last] == factors[last].high else -sign
                for sign, run in zip(before, runs, strict=True)
            )
            if abs(sum(signs)) == len(runs):
                identity.append((term, signs[0]))
            elif sum(signs):
                raise UserError(_unbalanced(factors, runs))
            elif (opposite := tuple(-sign for sign in signs)) in classes:
                classes[opposite].append((term, -1))
            else:
                classes.setdefault(signs, []).append((term, 1))
    return identity, classes


def _unbalanced(factors: list[Factor], runs: list[tuple[str, ...]]) -> str:
    present = set(runs)
    missing = [
        run for run in itertools.product(*((each.low, each.high) for each in factors)) if run not in present
    ]
    text = (
        f"There are figures for {len(runs)} of the {2 ** len(factors)} combinations of "
        f"{', '.join(each.name for each in factors)}. That is neither the full design nor a regular fraction "
        "of it, such as a half, so the effects cannot be told apart. "
    )
    if len(missing) > 3:
        return text + "Look for a missing row or a wrong level."
    return text + f"Missing: {'; '.join(', '.join(run) for run in missing)}."
