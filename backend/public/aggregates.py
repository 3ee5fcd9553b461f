"""Fills this app's tables. Rankings and comparisons stand on one reading of the results, and so cannot disagree."""

from collections.abc import Collection

from backend.inventory.models import HardwareModel
from backend.public.compare.aggregates import build_cases
from backend.public.compare.samples import samples_of
from backend.public.finder.aggregates import build_candidates
from backend.public.leaderboard.aggregates import build_boards
from backend.results.aggregates.tables import Group, in_groups
from backend.results.models import Result


def build_figures(groups: Collection[Group]) -> None:
    samples = samples_of(Result.objects.filter(in_groups(Result, groups)))
    models = HardwareModel.objects.filter(pk__in={each.model_id for each in groups})
    confirmed = set(models.filter(confirmed=True).values_list("pk", flat=True))
    build_cases(groups, samples, confirmed)
    build_boards(groups, samples, confirmed)
    build_candidates(groups, confirmed)
