"""Under which model each of a submission's results is published. The preview, the checks and the ingest agree on it."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import Q

from backend.bench.devices import facts
from backend.bench.results import reports
from backend.inventory.models import HardwareModel
from backend.inventory.services.matching import find_models
from backend.submissions.models import Submission

Named = tuple[facts.Model, bool]
"""A model as a result names it, and whether it is virtual."""


def models_of(submission: Submission, results: Iterable[reports.Result]) -> dict[Named, HardwareModel | None]:
    """None for one that is to be proposed. A proposal goes with the results that a correction replaces."""
    is_published = submission.state == Submission.State.PUBLISHED
    replaced = None if is_published else submission.corrects_id
    found = find_models(
        ((each.model, each.virtual) for each in results), results_of(replaced) if replaced else None
    )
    return found | (_stored_under(submission) if is_published else _settled(submission))


def report_to_ingest(submission: Submission) -> reports.Report:
    """Call it while the results that it replaces are still stored."""
    report = submission.to_report()
    names = {named: {"model": row.to_facts()} for named, row in _settled(submission).items()}
    results = [each.model_copy(update=names.get((each.model, each.virtual))) for each in report.results]
    return report.model_copy(update={"results": results})


def results_of(*submissions: UUID | None) -> Q:
    return Q(pk__in=Submission.results.through.objects.filter(submission__in=submissions).values("result"))


def _settled(submission: Submission) -> dict[Named, HardwareModel]:
    """A moderator may have renamed the model, and dropped the name by which a correction still calls it."""
    stored = _stored_under(submission.corrects) if submission.corrects else {}
    return {named: row for named, row in stored.items() if not row.community_only}


def _stored_under(submission: Submission) -> dict[Named, HardwareModel]:
    model_ids = {str(pk): model for pk, model in submission.results.values_list("pk", "model")}
    rows = HardwareModel.objects.in_bulk(set(model_ids.values()))
    return {
        (facts.Model.model_validate(each["model"]), each["virtual"]): rows[model_ids[each["id"]]]
        for each in (submission.report["results"] if rows and submission.report else [])
        if model_ids.get(each["id"]) in rows
    }
