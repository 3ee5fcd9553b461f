"""Keeps and reads the finder's candidates. Each is stored with its limits, so that any line is judged by a query."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from backend.bench.grouping import grouped
from backend.bench.results.categories import Category
from backend.bench.results.pools import Merit
from backend.common.queries import fetch
from backend.public.finder.verdicts import (
    DIRECTIONS,
    VERDICTS,
    Candidate,
    Limits,
    Needs,
    Verdict,
    Way,
    in_direction,
    is_evidence,
)
from backend.public.leaderboard.entries import board_of
from backend.public.leaderboard.facets import ABILITIES
from backend.public.leaderboard.figures import METRICS, Board
from backend.public.leaderboard.ranks import Mark
from backend.public.leaderboard.stored import board_id, facet_id
from backend.public.lookups import among, digest, numbers, unconfirmed_models
from backend.public.models.ranking import FinderCandidate
from backend.public.writing import copy_into, take_out
from backend.results.aggregates.refresh import Group

# A set of abilities is a number, with a bit for each.
_ABILITY_SETS = range(2 ** len(ABILITIES))
_ABILITIES_OF_A_FIGURE = " + ".join(
    f"({facet_id(name, True)} = ANY(facets))::integer * {2**place}" for place, name in enumerate(ABILITIES)
)
_ORDER = "slowest_bps DESC, id"
_COLUMNS = (
    *("id", "set_up_id", "model_id", "answers", "tunnel", "is_encrypted", "slowest_bps"),
    *(*Limits._fields, "ways"),
)


class Found(NamedTuple):
    total: int
    fastest: list[Candidate]


class _Option(NamedTuple):
    """The fullest figure of a board and a series among those with just these abilities."""

    newness: str
    results: int
    merit: int
    abilities: int
    mark: Mark


def find(needs: Needs, tunnel: str | None, most: int) -> list[dict[Verdict, Found]]:
    """Among the confirmed models, and then among the others if there are any."""
    unconfirmed = unconfirmed_models()
    tests = ["<> ALL", "= ANY"] if unconfirmed else ["<> ALL"]
    return [
        _find(needs, tunnel, most, f"model_id {test}('{numbers(unconfirmed)}'::bigint[])") for test in tests
    ]


def _find(needs: Needs, tunnel: str | None, most: int, of_models: str) -> dict[Verdict, Found]:
    abilities = sum(2**place for place, name in enumerate(ABILITIES) if getattr(needs, name))
    fitting = f"public_findercandidate WHERE answers & {2**abilities} <> 0 AND {of_models}"
    fitting += " AND tunnel = %(tunnel)s" * bool(tunnel) + " AND is_encrypted" * needs.encrypted
    asked = {"line": float(needs.line_bps), "tunnel": tunnel}
    reaching = ", ".join(f"count(*) FILTER (WHERE {name} >= %(line)s::float8)" for name in Limits._fields)
    (counts,) = fetch(f"SELECT 0, {reaching}, count(*) FROM {fitting}", asked)
    totals = {verdict: counts[place + 1] - counts[place] for place, verdict in enumerate(VERDICTS)}
    # With a limit that is never reached, each would read the whole index.
    of_each = " UNION ALL ".join(
        f"(SELECT id FROM {fitting} AND {_having(verdict)} ORDER BY {_ORDER} LIMIT {min(total, most)})"
        for verdict, total in totals.items()
    )
    rows = fetch(f"SELECT ways FROM public_findercandidate WHERE id IN ({of_each}) ORDER BY {_ORDER}", asked)
    fastest = grouped((_unpacked(ways) for (ways,) in rows), lambda each: each.limits.verdict(needs.line_bps))
    return {verdict: Found(total, fastest.get(verdict, [])) for verdict, total in totals.items()}


def keep_candidates(groups: Collection[Group]) -> None:
    """From the boards' figures, which must be up to date."""
    categories = {key: Category.from_key(key) for key in {each.category for each in groups}}
    # A virtual router is as fast as its host.
    set_ups = {
        key: [
            tuple(Board(in_direction(each, way), False, tuned) for way in DIRECTIONS)
            for tuned in (False, True)
        ]
        for key, each in categories.items()
        if is_evidence(each)
    }
    touched = {(boards, each.model_id) for each in groups for boards in set_ups.get(each.category, ())}
    replaced = among(["set_up_id", "model_id"], [(board_id(boards[0]), pk) for boards, pk in touched])
    take_out(FinderCandidate, replaced, ["id"])
    options = _options([(board_id(each), pk) for boards, pk in touched for each in boards])
    copy_into(FinderCandidate, _COLUMNS, [row for each in touched for row in _rows(*each, options)])


def _having(verdict: Verdict) -> str:
    place = VERDICTS.index(verdict)
    conditions = [f"{name} < %(line)s::float8" for name in Limits._fields[:place][-1:]]
    conditions += [f"{name} >= %(line)s::float8" for name in Limits._fields[place:][:1]]
    if verdict in ("link-limited", "short"):
        # It follows from the others, and tells the index where to start.
        conditions.append("slowest_bps < %(line)s::float8")
    return " AND ".join(conditions)


def _options(pairs: Collection[tuple[int, int]]) -> dict[tuple[int, int], list[_Option]]:
    chosen = among(["board_id", "model_id"], pairs)
    rows = fetch(
        f"""
        SELECT DISTINCT ON (board_id, model_id, newness, abilities)
            board_id, newness, results, merit, {_ABILITIES_OF_A_FIGURE} AS abilities, {", ".join(Mark._fields)}
        FROM public_boardfigure WHERE {chosen.sql} AND metric = {METRICS.index("throughput")}
        ORDER BY board_id, model_id, newness, abilities, results DESC
        """,
        chosen.params,
    )
    options = defaultdict(list)
    for board, newness, results, merit, abilities, *rest in rows:
        mark = Mark(*rest)
        options[board, mark.model_id].append(_Option(newness, results, merit, abilities, mark))
    return options


def _rows(
    boards: Sequence[Board], model_id: int, options: Mapping[tuple[int, int], list[_Option]]
) -> Iterator[tuple[Any, ...]]:
    """Most sets of abilities lead to the same candidate, which then answers them all."""
    own = {board: found for board in boards if (found := options.get((board_id(board), model_id)))}
    answers: dict[tuple[Way, ...], int] = defaultdict(int)
    for needed in _ABILITY_SETS if own else ():
        if ways := _best_ways(own, needed):
            answers[ways] += 2**needed
    category, set_up = boards[0].category, board_id(boards[0])
    for ways, answered in answers.items():
        candidate = Candidate(ways)
        packed = to_json([(way.board.category.key, way.board.tuned, way.mark) for way in ways]).decode()
        yield (
            *(digest([set_up, model_id, answered]), set_up, model_id, answered, category.tunnel),
            *(category.security == "modern", candidate.slowest_bps, *candidate.limits, packed),
        )


def _best_ways(options: Mapping[Board, list[_Option]], needed: int) -> tuple[Way, ...]:
    """Each direction's headline. One of an older series than the other's is left out, unless it is better supported."""
    best = {}
    for board, own in options.items():
        fullest = {each.newness: each for each in sorted(own) if each.abilities & needed == needed}
        if fullest:
            best[board] = max(fullest.values(), key=lambda each: (each.merit, each.newness))
    newest = max(best.values(), default=None)
    return tuple(
        Way(board, each.mark)
        for board, each in best.items()
        if newest
        and (each.newness == newest.newness or Merit.support_of(each.merit) > Merit.support_of(newest.merit))
    )


def _unpacked(ways: str) -> Candidate:
    return Candidate(
        tuple(Way(board_of(key, False, tuned, None), Mark(*mark)) for key, tuned, mark in from_json(ways))
    )
