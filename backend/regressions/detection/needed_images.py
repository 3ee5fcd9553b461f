"""The images that judging still needs, which the size budget must spare."""

from collections.abc import Iterator

from django.db.models import Q

from backend.bench.openwrt.versions import line_of, series_of
from backend.jobs.models import Job
from backend.regressions.detection.readings import builds_of
from backend.regressions.detection.states import OPEN_STATES, State
from backend.regressions.models import Build, Recheck, Regression

# Old stable, stable and the candidates.
LIVE_SERIES = 3


def needed_by_regressions() -> Iterator[int | None]:
    """Both ends of each open one and, until it is bisected, all between them."""
    regressions = Regression.objects.filter(state__in=OPEN_STATES, subscription__is_active=True)
    regressions = regressions.exclude(is_improvement=True, is_bisected=True)
    for regression in regressions.select_related("last_before__image", "first_after", "subscription"):
        old, new = regression.last_before, regression.first_after
        if regression.state == State.SUSPECTED and not old.has_image:
            continue  # it can never be confirmed
        yield from (old.image_id, new.image_id)
        if not regression.is_bisected:
            line = builds_of(regression.subscription, line_of(new.version))
            yield from (build.image_id for build in line if old.place < build.place < new.place)


def needed_for_comparing() -> Iterator[int | None]:
    """The newest judged build of each line and series of releases, and whatever is measured but not yet judged."""
    builds = Build.objects.filter(subscription__is_active=True, image__is_kept=True)
    judged = builds.filter(runs__job__state=Job.State.FINISHED, runs__is_judged=True).distinct()
    newest: dict[tuple[int, str], dict[str | None, Build]] = {}
    for build in sorted(judged, key=lambda build: build.place):
        of_line = newest.setdefault((build.subscription_id, line_of(build.version)), {})
        of_line[series_of(build.version)] = build
    for series in newest.values():
        yield from (build.image_id for build in list(series.values())[-LIVE_SERIES:])
    rechecks = Recheck.objects.all()
    is_pending = (
        Q(runs__is_judged=False) | Q(pk__in=rechecks.values("earlier")) | Q(pk__in=rechecks.values("later"))
    )
    yield from builds.filter(is_pending).values_list("image", flat=True)
