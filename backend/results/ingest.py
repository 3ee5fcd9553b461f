"""The one way in for results, whatever their origin."""

from collections.abc import Mapping, Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import BooleanField
from django.db.models.expressions import RawSQL

from backend.accounts.models import User
from backend.bench.devices import facts
from backend.bench.errors import UserError
from backend.bench.results import categories, reports
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Firmware, HardwareModel
from backend.inventory.services.catalogue import Mention, take_in
from backend.results.bulk_insert import Arrival, Naming, Source, arrival_of, derived_fields, insert
from backend.results.export import to_summary, to_trial
from backend.results.models import Result, Trial

_ROWS_AT_ONCE = 1000
# A build is remembered by its facts, which may hold a long list of packages.
_MOST_REMEMBERED_BYTES = 50 * 2**20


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
    intake = Intake()
    intake.look_up(arrivals)
    new = {id(each) for each in intake.add_new(arrivals)}
    rows = Result.objects.select_related("model", "firmware").select_for_update(of=["self"], no_key=True)
    stored = rows.in_bulk([each.id for each in report.results])
    for result, arrival in zip(report.results, arrivals, strict=True):
        if id(arrival) not in new:
            row = _row(result, arrival.source, *intake.catalogue_ids(arrival))
            stored[result.id] = _replace(stored[result.id], row, result.trials)
    return [stored[each.id] for each in report.results]


class Intake:
    """Stores batch after batch, and looks each model and firmware up once, however many results name it."""

    def __init__(self) -> None:
        self._model_ids: dict[Naming, int] = {}
        self._firmware_ids: dict[bytes, int] = {}

    @exclusively(Lock.CATALOGUE)
    def add_batch(self, arrivals: Sequence[Arrival]) -> int:
        """In a transaction of its own. Counts those that were new."""
        self._forget_what_may_have_gone(arrivals)
        return len(self.add_new(arrivals))

    def add_new(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Returns those that it stored. No other ingest can add an id meanwhile: each holds the catalogue's lock."""
        firsts: dict[str, Arrival] = {}
        for each in arrivals:
            firsts.setdefault(each.id, each)
        for stored in Result.objects.filter(_id_among([*firsts])).order_by().values_list("pk", flat=True):
            del firsts[str(stored)]
        if new := [*firsts.values()]:
            self.look_up(new)
            insert(new, [self.catalogue_ids(each) for each in new])
        return new

    def look_up(self, arrivals: Sequence[Arrival]) -> None:
        voters = {each.model: each.source.voter for each in arrivals if each.model not in self._model_ids}
        if voters:
            rows = take_in([_mention(naming, voter) for naming, voter in voters.items()])
            self._model_ids |= {naming: row.pk for naming, row in zip(voters, rows, strict=True)}
        named = dict.fromkeys(each.firmware_json for each in arrivals)
        if texts := [each for each in named if each not in self._firmware_ids]:
            builds = Firmware.ids_for([facts.Firmware.model_validate_json(each) for each in texts])
            self._firmware_ids |= zip(texts, builds, strict=True)

    def catalogue_ids(self, arrival: Arrival) -> tuple[int, int]:
        return self._model_ids[arrival.model], self._firmware_ids[arrival.firmware_json]

    def _forget_what_may_have_gone(self, arrivals: Sequence[Arrival]) -> None:
        """A moderator may have merged a model since the last batch."""
        ids = {self._model_ids[each.model] for each in arrivals if each.model in self._model_ids}
        if HardwareModel.objects.filter(_id_among([*ids])).count() < len(ids):
            self._model_ids.clear()
        if sum(map(len, self._firmware_ids)) > _MOST_REMEMBERED_BYTES:
            self._firmware_ids.clear()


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


def _id_among(ids: list[str] | list[int]) -> RawSQL:
    """As `pk__in`, which takes a while over each id."""
    return RawSQL("id = ANY(%s)", [ids], output_field=BooleanField())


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
