"""Stored results, back in the report's form."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from uuid import UUID

from backend.bench.devices import facts
from backend.bench.results import reports
from backend.bench.results.reproduction import Reproduction, reproduce
from backend.inventory.models import Firmware, HardwareModel
from backend.results.aggregates.refresh import consistent_read
from backend.results.models import Result, Trial

ROWS_AT_ONCE = 200
_MOST_BUILDS_REMEMBERED = 5000


def summary_fields(row: Result) -> dict[str, Any]:
    """For many rows, select `model` and `firmware` with them."""
    fields = {name: getattr(row, name) for name in reports.Summary.model_fields}
    return fields | {"model": row.model.to_facts(), "firmware": row.firmware.to_facts()}


def to_summary(row: Result) -> reports.Summary:
    return reports.Summary(**summary_fields(row))


def to_result(row: Result) -> reports.Result:
    """For many rows, also prefetch `trials`."""
    return reports.Result(**summary_fields(row), trials=[to_trial(each) for each in row.trials.all()])


def to_trial(row: Trial) -> reports.Trial:
    return reports.Trial(**row.figures, number=row.number, raw_output=row.raw_output)


def every_result(*columns: str) -> Iterator[tuple[dict[str, Any], HardwareModel, reports.Result]]:
    """Each settled one by id, with `columns` and its model.

    Each batch is a query of its own: a cursor would have PostgreSQL copy them all, or hold a transaction open.
    """
    rest = settled = Result.objects.settled().order_by("id").values(*reports.Summary.model_fields, *columns)
    models: dict[int, tuple[HardwareModel, facts.Model]] = {}
    builds: dict[int, facts.Firmware] = {}
    while True:
        with consistent_read():
            if not (rows := list(rest[:ROWS_AT_ONCE])):
                return
            trials = _trials_by_result([row["id"] for row in rows])
            if len(builds) > _MOST_BUILDS_REMEMBERED:
                builds.clear()
            for model in HardwareModel.objects.filter(pk__in={row["model"] for row in rows} - models.keys()):
                models[model.pk] = model, model.to_facts()
            for build in Firmware.objects.filter(pk__in={row["firmware"] for row in rows} - builds.keys()):
                builds[build.pk] = build.to_facts()
        for row in rows:
            more, (model, model_facts) = {name: row.pop(name) for name in columns}, models[row["model"]]
            row |= {"model": model_facts, "firmware": builds[row["firmware"]], "trials": trials[row["id"]]}
            yield more, model, reports.Result.model_validate(row)
        rest = settled.filter(pk__gt=rows[-1]["id"])


def _trials_by_result(ids: list[UUID]) -> defaultdict[UUID, list[dict[str, Any]]]:
    trials = defaultdict(list)
    rows = Trial.objects.filter(result__in=ids).values_list("result", "number", "figures", "raw_output")
    for result_id, number, figures, raw_output in rows:
        trials[result_id].append(figures | {"number": number, "raw_output": raw_output})
    return trials


def reproduction_of(result: reports.Result) -> Reproduction:
    return _reproduction(result.model_dump_json(exclude={"trials": {"__all__": {"raw_output"}}}))


@lru_cache(maxsize=256)
def _reproduction(result_json: str) -> Reproduction:
    """Some tunnels make RSA keys for their steps, which is too slow to do for every visitor."""
    return reproduce(reports.Result.model_validate_json(result_json))
