"""The one way in for results, whatever their origin."""

from collections.abc import Mapping, Sequence
from uuid import UUID

from django.db import transaction

from backend.accounts.models import User
from backend.bench.devices import facts
from backend.bench.errors import UserError
from backend.bench.results import categories, reports
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Firmware
from backend.inventory.services.catalogue import Mention, take_in
from backend.results.bulk_insert import Arrival, Naming, Source, arrival_of, derived_fields, insert
from backend.results.export import to_summary, to_trial
from backend.results.models import Result, Trial

_ROWS_AT_ONCE = 1000


@exclusively(Lock.CATALOGUE)
def ingest(
    report: reports.Report,
    *,
    origin: str,
    credit: str,
    licence: str,
    submitter: User | None = None,
    voter: str | None = None,
    evidence: Mapping[UUID, reports.Evidence] | None = None,
    unreviewed: bool = False,
) -> list[Result]:
    """Store all of the report or none of it. Return the rows, in the report's order.

    A known id is replaced by a version that has all of its trials, from the same origin and submitter.
    A result that `evidence` does not name counts as typed, unless it is the lab's.
    """
    source = Source(
        origin=Result.Origin(origin).value,
        credit=credit,
        licence=licence,
        submitter_id=submitter.pk if submitter else None,
        voter=voter or (f"user:{submitter.pk}" if submitter else f"{origin}:{credit}"),
        evidence="engine" if origin == Result.Origin.LAB else "typed",
        unreviewed=unreviewed,
    )
    arrivals = [
        arrival_of(each, source._replace(evidence=(evidence or {}).get(each.id, source.evidence)))
        for each in report.results
    ]
    ids = _catalogue_ids(arrivals)
    if new := _new(arrivals):
        insert([arrivals[each] for each in new], [ids[each] for each in new])
    rows = Result.objects.select_related("model", "firmware").select_for_update(of=["self"], no_key=True)
    stored = rows.in_bulk([each.id for each in report.results])
    for index, result in enumerate(report.results):
        if index not in new:
            row = _row(result, arrivals[index].source, *ids[index])
            stored[result.id] = _replace(stored[result.id], row, result.trials)
    return [stored[each.id] for each in report.results]


@exclusively(Lock.CATALOGUE)
def add_new(arrivals: Sequence[Arrival]) -> int:
    """Stores those whose ids are not known yet, in a transaction of its own, and counts them."""
    if new := [arrivals[each] for each in _new(arrivals)]:
        insert(new, _catalogue_ids(new))
    return len(new)


def class_again() -> int:
    """Apply today's rules to results that other rules classed, and count them. It can be cut short and rerun."""
    stale = Result.objects.exclude(category_version=categories.CATEGORY_VERSION).order_by("pk")
    stale = stale.select_related("model", "firmware").select_for_update(of=["self"], no_key=True)
    count, rest = 0, stale
    while True:
        with transaction.atomic():
            if not (rows := list(rest[:_ROWS_AT_ONCE])):
                return count
            for row in rows:
                derived = derived_fields(to_summary(row))
                for name, value in derived.items():
                    setattr(row, name, value)
            count += Result.objects.bulk_update(rows, list(derived))
        rest = stale.filter(pk__gt=rows[-1].pk)


def _new(arrivals: Sequence[Arrival]) -> list[int]:
    """Where each unknown id first stands. No other ingest can add one meanwhile: each holds the catalogue's lock."""
    firsts: dict[str, int] = {}
    for index, each in enumerate(arrivals):
        firsts.setdefault(each.id, index)
    for stored in Result.objects.filter(pk__in=firsts).order_by().values_list("pk", flat=True):
        del firsts[str(stored)]
    return [*firsts.values()]


def _catalogue_ids(arrivals: Sequence[Arrival]) -> list[tuple[int, int]]:
    """Of each one's model and firmware. Each is looked up once, however many results name it."""
    voters = {each.model: each.source.voter for each in arrivals}
    models = dict(zip(voters, take_in([_mention(*each) for each in voters.items()]), strict=True))
    builds = {
        text: facts.Firmware.model_validate_json(text)
        for text in dict.fromkeys(each.firmware_json for each in arrivals)
    }
    build_ids = dict(zip(builds, Firmware.ids_for([*builds.values()]), strict=True))
    return [(models[each.model].pk, build_ids[each.firmware_json]) for each in arrivals]


def _mention(naming: Naming, voter: str) -> Mention:
    model = facts.Model.model_validate_json(naming.facts_json)
    return Mention(model, naming.virtual, None if naming.is_vouched_for else voter, naming.aliases)


def _row(result: reports.Result, source: Source, model_id: int, firmware_id: int) -> Result:
    return Result(
        **source._asdict(),
        **result.model_dump(exclude={"model", "firmware", "trials"}),
        **derived_fields(result),
        model_id=model_id,
        firmware_id=firmware_id,
    )


def _replace(old: Result, new: Result, trials: list[reports.Trial]) -> Result:
    if (old.origin, old.submitter_id) != (new.origin, new.submitter_id):
        raise UserError(
            f"The result {new.id} is stored already, from someone else. Leave it out of the report."
        )
    stored = {trial.number: to_trial(trial) for trial in old.trials.all()}
    if not _supersedes(new.id, {trial.number for trial in trials}, set(stored)):
        return old
    new.stored_at, new.visibility = old.stored_at, old.visibility
    new.save(force_update=True)
    Trial.objects.bulk_create(
        [_trial_row(new, trial) for trial in trials if trial != stored.get(trial.number)],
        update_conflicts=True,
        unique_fields=["result", "number"],
        update_fields=["figures", "raw_output"],
    )
    return new


def _supersedes(result_id: UUID, numbers: set[int], stored_numbers: set[int]) -> bool:
    if numbers - stored_numbers and stored_numbers - numbers:
        raise UserError(
            f"The result {result_id} lacks trials that are stored under its id. "
            "Send it with all of its trials, or under a new id."
        )
    return numbers >= stored_numbers


def _trial_row(result: Result, trial: reports.Trial) -> Trial:
    figures = trial.model_dump(mode="json", exclude={"number", "raw_output"})
    return Trial(result=result, number=trial.number, figures=figures, raw_output=trial.raw_output)
