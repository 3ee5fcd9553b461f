"""Stored results, back in the report's form."""

from typing import Any

from backend.bench import reports
from backend.results.models import Result, Trial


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
