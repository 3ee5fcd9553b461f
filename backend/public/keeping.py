"""Fills this app's tables. Rankings and comparisons stand on one reading of the results, and so cannot disagree."""

from collections.abc import Collection

from backend.public.compare.keeping.cases import keep_comparisons
from backend.public.compare.samples import samples_of
from backend.public.leaderboard.keeping import keep_rankings
from backend.results.aggregates.refresh import Group, in_groups
from backend.results.models import Result


def keep_figures(groups: Collection[Group]) -> None:
    samples = samples_of(Result.objects.filter(in_groups(groups)))
    keep_comparisons(groups, samples)
    keep_rankings(groups, samples)
