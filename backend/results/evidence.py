"""How a result is known: what backs it, which is stored, and who reproduced it, which follows from the others."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple
from uuid import UUID

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Case, F, FloatField, Max, Min, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from backend.bench.standings import Vote, agree, standing
from backend.config.queries import rows_of
from backend.results.derived import Group, catch_up, in_groups
from backend.results.models import Agreement, Result

Reproducer = Literal["lab", "others"]

REPRODUCED_WORDS: dict[Reproducer, str] = {
    "lab": "Reproduced by the lab",
    "others": "Reproduced by someone else",
}
_JUDGED_BY_LATENCY = ("udp", "ping")
_FIGURE = Case(When(traffic__in=_JUDGED_BY_LATENCY, then="rtt_ms"), default="throughput_bps")
_OFFERED_BPS = Case(When(traffic="udp", then=Cast(KT("conditions__offered_bps"), FloatField())))


class _Row(NamedTuple):
    """What the leaderboard would make one row of."""

    model_id: int
    category: str
    firmware_series: str
    virtual: bool
    tuned: bool
    offered_bps: float | None


def evidence_words(evidence: str, origin: str) -> str:
    if origin == Result.Origin.PUBLISHED and evidence == Result.Evidence.TYPED:
        return "Typed from a publication"
    return Result.Evidence(evidence).label


def reproducers(results: Sequence[Result]) -> dict[UUID, Reproducer]:
    """Those of `results` that were reproduced. It reads no other result, as a row may have very many."""
    votes = [(each, _row_of(each), vote) for each in _usable(results) if (vote := _vote_of(each))]
    if not votes:
        return {}
    catch_up()
    groups = {Group(row.model_id, row.category, row.firmware_series) for _, row, _ in votes}
    stored = Agreement.objects.filter(in_groups(groups, Agreement._meta.db_table))
    agreements = {
        _Row(*row): (median, labs)
        for *row, median, labs in stored.values_list(*_Row._fields, "median", "labs")
    }
    found: dict[UUID, Reproducer] = {}
    for result, row, vote in votes:
        if row in agreements:
            median, labs = agreements[row]
            if _is_near(median, vote):
                found[result.pk] = "lab" if labs and vote.voter not in labs else "others"
    return found


def find_agreements(groups: Collection[Group]) -> None:
    results = Result.objects.usable().filter(in_groups(groups)).order_by()
    results = results.annotate(figure=_FIGURE, offered_bps=_OFFERED_BPS).filter(figure__isnull=False)
    rows = results.values(*_Row._fields).alias(first=Min("voter"), last=Max("voter"))
    of_several_voters = rows.filter(first__lt=F("last")).values_list(
        *_Row._fields, ArrayAgg("voter"), ArrayAgg("figure"), ArrayAgg("origin")
    )
    found = [
        _agreement(_Row(*row), [*map(Vote, voters, figures)], origins)
        for *row, voters, figures, origins in rows_of(of_several_voters)
    ]
    Agreement.objects.filter(in_groups(groups, Agreement._meta.db_table)).delete()
    Agreement.objects.bulk_create(filter(None, found))


def _agreement(row: _Row, votes: list[Vote], origins: list[str]) -> Agreement | None:
    if not agree(votes):
        return None
    median = standing(votes).median
    near = (vote for vote in votes if _is_near(median, vote))
    first = next(near, None)
    if first is None or all(each.voter == first.voter for each in near):
        return None
    labs = {
        str(vote.voter)
        for vote, origin in zip(votes, origins, strict=True)
        if origin == Result.Origin.LAB and _is_near(median, vote)
    }
    return Agreement(**row._asdict(), median=median, labs=sorted(labs))


def _is_near(median: float, vote: Vote) -> bool:
    """One odd result does not share in the agreement of those around it."""
    return agree([Vote(None, median), vote])


def _usable(results: Sequence[Result]) -> list[Result]:
    """As the query set's `usable`. Only of a partial one must the database tell whether it is settled."""
    sound = [
        each
        for each in results
        if each.visibility == Result.Visibility.PUBLIC and each.path_verified is not False
    ]
    partial = [each.pk for each in sound if each.status == "partial"]
    settled = set(
        Result.objects.settled().filter(pk__in=partial).values_list("pk", flat=True) if partial else []
    )
    return [each for each in sound if each.status == "ok" or each.pk in settled]


def _row_of(result: Result) -> _Row:
    offered_bps = result.conditions.get("offered_bps") if result.traffic == "udp" else None
    return _Row(
        result.model_id, result.category, result.firmware_series, result.virtual, result.tuned, offered_bps
    )


def _vote_of(result: Result) -> Vote | None:
    figure = result.rtt_ms if result.traffic in _JUDGED_BY_LATENCY else result.throughput_bps
    return None if figure is None else Vote(result.voter, figure)
