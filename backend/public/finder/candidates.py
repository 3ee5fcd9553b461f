"""Judges the stored candidates against a line."""

from typing import NamedTuple

from django.db.models import Count, F, Q
from pydantic_core import from_json

from backend.bench.grouping import grouped
from backend.public.finder.verdicts import ABILITY_SETS, VERDICTS, Candidate, Limits, Needs, Verdict, Way
from backend.public.leaderboard.boards import ABILITIES, board_from_key
from backend.public.leaderboard.ranking import Mark
from backend.public.models import FinderCandidate

_FASTEST_FIRST = ("-slowest_bps", "id")


class Found(NamedTuple):
    total: int
    fastest: list[Candidate]


def find(needs: Needs, tunnel: str | None, most: int) -> list[dict[Verdict, Found]]:
    """Among the confirmed models, and among the others."""
    needed = ABILITY_SETS.index(tuple(name for name in ABILITIES if getattr(needs, name)))
    fitting = FinderCandidate.objects.alias(fit=F("answers").bitand(2**needed)).filter(fit__gt=0)
    if tunnel:
        fitting = fitting.filter(tunnel=tunnel)
    if needs.encrypted:
        fitting = fitting.filter(is_encrypted=True)
    having = {verdict: _having(verdict, needs.line_bps) for verdict in VERDICTS}
    counts = fitting.values_list("is_confirmed").annotate(
        **{f"count_{place}": Count("id", filter=each) for place, each in enumerate(having.values())}
    )
    totals = {
        (row[0], verdict): total for row in counts for verdict, total in zip(VERDICTS, row[1:], strict=True)
    }
    ids = fitting.order_by(*_FASTEST_FIRST).values("id")
    # With a limit that is never reached, each would read the whole index.
    parts = [
        ids.filter(having[verdict], is_confirmed=is_confirmed)[: min(total, most)]
        for (is_confirmed, verdict), total in totals.items()
        if total
    ]
    rows = FinderCandidate.objects.filter(pk__in=parts[0].union(*parts[1:], all=True) if parts else [])
    fastest = grouped(
        (
            (flag, _read(ways))
            for flag, ways in rows.order_by(*_FASTEST_FIRST).values_list("is_confirmed", "ways")
        ),
        lambda each: (each[0], each[1].limits.verdict(needs.line_bps)),
    )
    return [
        {
            verdict: Found(
                totals.get((flag, verdict), 0), [each for _, each in fastest.get((flag, verdict), [])]
            )
            for verdict in VERDICTS
        }
        for flag in (True, False)
    ]


def _having(verdict: Verdict, line_bps: float) -> Q:
    place = VERDICTS.index(verdict)
    conditions = [f"{name}__lt" for name in Limits._fields[:place][-1:]]
    conditions += [f"{name}__gte" for name in Limits._fields[place:][:1]]
    if verdict in ("link-limited", "short"):
        # It follows from the others, and tells the index where to start.
        conditions.append("slowest_bps__lt")
    return Q(**dict.fromkeys(conditions, line_bps))


def _read(ways: str) -> Candidate:
    return Candidate(tuple(Way(board_from_key(key), Mark(*mark)) for key, mark in from_json(ways)))
