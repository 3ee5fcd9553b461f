"""The effects of a two-level factorial design, whole or a regular fraction, by the sign table."""

import itertools
import math
import operator
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

from backend.bench.analysis.statistics import student_quantile
from backend.bench.errors import UserError

MAX_FACTORS = 15

Term = tuple[int, ...]


class Factor(NamedTuple):
    name: str
    low: str
    high: str


class Observation(NamedTuple):
    levels: tuple[str, ...]
    value: float


class _Design(NamedTuple):
    """A column of the sign table, or a run, is named by a number with one bit for each basic factor."""

    identity: list[tuple[Term, int]]
    """The terms whose sign never changes, with that sign."""
    classes: dict[int, list[tuple[Term, int]]]
    """The others by their column, the shortest first, each with its sign in the first run."""
    places: list[int]
    """For each run, the basic factors in which it differs from the first."""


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
    identity, classes, places = _alias_classes(factors, list(cells))
    means = [statistics.fmean(values) for values in cells.values()]
    contrasts = _contrasts(means, places)
    # Adding 0 turns -0.0 into 0.0.
    effects = {column: terms[0][1] * contrasts[column] + 0 for column, terms in classes.items()}
    count = sum(map(len, cells.values()))
    freedom = count - len(cells)
    # The harmonic mean makes this the usual analysis where every combination has as many replications.
    weight = len(cells) * statistics.harmonic_mean([len(values) for values in cells.values()])
    error = math.fsum(
        (each - mean) ** 2 for values, mean in zip(cells.values(), means, strict=True) for each in values
    )
    varies = len({each for values in cells.values() for each in values}) > 1
    total = error + weight * math.fsum(effect**2 for effect in effects.values()) if varies else 0
    margin = student_quantile(freedom) * math.sqrt(error / freedom / weight) if freedom else None

    def described(column: int, effect: float) -> Effect:
        (term, sign), *aliases = classes[column]
        return Effect(
            factors=tuple(factors[index].name for index in term),
            letters=_letters(term, 1),
            effect=effect,
            percent=100 * weight * effect**2 / total if total else None,
            aliases=tuple(_letters(alias, sign * own) for alias, own in aliases),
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


def _letters(term: Term, sign: int) -> str:
    return "-" * (sign < 0) + "".join(ascii_uppercase[index] for index in term)


def _oriented(factors: list[Factor], runs: list[tuple[str, ...]], unordered: Collection[str]) -> list[Factor]:
    if not unordered:
        return factors
    identity = _alias_classes(factors, runs).identity
    # A word's last factor is the product of those before it. Each generator has only one such factor.
    generated = {term[-1] for term, _ in identity}
    negative = {term[-1] for term, sign in identity if sign < 0 and not generated.intersection(term[:-1])}
    return [
        Factor(each.name, each.high, each.low) if index in negative and each.name in unordered else each
        for index, each in enumerate(factors)
    ]


def _alias_classes(factors: list[Factor], runs: list[tuple[str, ...]]) -> _Design:
    """A regular fraction is the full design of its basic factors, and each other factor is a product of those."""
    for index, factor in enumerate(factors):
        if factor.low == factor.high or {run[index] for run in runs} != {factor.low, factor.high}:
            raise UserError(f"The factor {factor.name} needs figures at exactly two levels.")
    changes = [[run[index] != runs[0][index] for run in runs] for index in range(len(factors))]
    places, size = [0] * len(runs), 1
    for changed in changes:
        finer = [place + size * each for place, each in zip(places, changed, strict=True)]
        if len(set(finer)) > size:
            places, size = finer, 2 * size
    if not len(set(places)) == len(runs) == size:
        raise UserError(_unbalanced(factors, runs))
    # The runs in which one basic factor alone has changed tell which of them a factor is the product of.
    alone = {place: at for at, place in enumerate(places) if place.bit_count() == 1}
    own = [sum(place for place, at in alone.items() if changed[at]) for changed in changes]
    for column, changed in zip(own, changes, strict=True):
        if changed != [(column & place).bit_count() % 2 for place in places]:
            raise UserError(_unbalanced(factors, runs))
    columns: dict[Term, tuple[int, int]] = {(): (0, 1)}
    classes: dict[int, list[tuple[Term, int]]] = {}
    for length in range(1, len(factors) + 1):
        for term in itertools.combinations(range(len(factors)), length):
            last, (column, sign) = term[-1], columns[term[:-1]]
            column, sign = column ^ own[last], sign if runs[0][last] == factors[last].high else -sign
            columns[term] = column, sign
            classes.setdefault(column, []).append((term, sign))
    return _Design(classes.pop(0, []), classes, places)


def _contrasts(means: list[float], places: list[int]) -> list[float]:
    """For each column, the mean of its signs times `means`, by Yates's algorithm. Whole numbers keep it exact."""
    ratios = [mean.as_integer_ratio() for _, mean in sorted(zip(places, means, strict=True))]
    scale = max(below for _, below in ratios)
    sums = [above * (scale // below) for above, below in ratios]
    for _ in range(len(sums).bit_length() - 1):
        even, odd = sums[::2], sums[1::2]
        sums = [*map(operator.add, even, odd), *map(operator.sub, even, odd)]
    return [each / (scale * len(sums)) for each in sums]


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
