"""Judges the stored candidates against a line."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db.models import Count, F, Q
from pydantic_core import from_json

from backend.public.finder.verdicts import ABILITY_SETS, VERDICTS, Candidate, Limits, Needs, Verdict, Way
from backend.public.leaderboard.boards import ABILITIES, board_from_key
from backend.public.leaderboard.ranking import Mark
from backend.public.models import FinderCandidate

_FASTEST_FIRST = ("-slowest_bps", "id")


class Found(NamedTuple):
    total: int
    fastest: list[Candidate]


def find(needs: Needs, most: int) -> list[dict[Verdict, Found]]:
    """Among the confirmed models, and among the others."""
    needed = ABILITY_SETS.index(tuple(name for name in ABILITIES if getattr(needs, name)))
    fitting = FinderCandidate.objects.alias(fit=F("answers").bitand(2**needed)).filter(fit__gt=0)
    if needs.tunnel:
        fitting = fitting.filter(tunnel=needs.tunnel)
    if needs.encrypted:
        fitting = fitting.filter(is_encrypted=True)
    having = {verdict: _having(verdict, needs.line_bps) for verdict in VERDICTS}
    counts: Iterable[Any] = fitting.values("is_confirmed").annotate(
        **{verdict: Count("id", filter=each) for verdict, each in having.items()}
    )
    found = {flag: {verdict: Found(0, []) for verdict in VERDICTS} for flag in (True, False)}
    ids, parts = fitting.order_by(*_FASTEST_FIRST).values_list("id", flat=True), []
    for row in counts:
        for verdict in filter(row.get, VERDICTS):
            found[row["is_confirmed"]][verdict] = Found(row[verdict], [])
            # With a limit that is never reached, each would read the whole index.
            parts.append(
                ids.filter(having[verdict], is_confirmed=row["is_confirmed"])[: min(row[verdict], most)]
            )
    # Not as a subquery, for which PostgreSQL reads the whole table.
    rows = FinderCandidate.objects.filter(pk__any=list(parts[0].union(*parts[1:], all=True)) if parts else [])
    for is_confirmed, ways in rows.order_by(*_FASTEST_FIRST).values_list("is_confirmed", "ways"):
        each = Candidate(tuple(Way(board_from_key(key), Mark(*mark)) for key, mark in from_json(ways)))
        found[is_confirmed][each.limits.verdict(needs.line_bps)].fastest.append(each)
    return list(found.values())


def _having(verdict: Verdict, line_bps: float) -> Q:
    place = VERDICTS.index(verdict)
    conditions = [f"{name}__lt" for name in Limits._fields[:place][-1:]]
    conditions += [f"{name}__gte" for name in Limits._fields[place:][:1]]
    if verdict in ("link-limited", "short"):
        # It follows from the others, and tells the index where to start.
        conditions.append("slowest_bps__lt")
    return Q(**dict.fromkeys(conditions, line_bps))
