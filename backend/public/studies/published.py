"""Stores the studies' results."""

from itertools import groupby

from django.db import transaction

from backend.bench.results.reports import Report
from backend.public.studies.transcripts import studies
from backend.results.ingest import ingest
from backend.results.models import Result

LICENCE = "The figures keep their authors' own terms"


@transaction.atomic
def load_published() -> list[Result]:
    """Loading again changes nothing, and a result that was withdrawn stays so."""
    stored = []
    for study in studies().values():
        for credit, entries in groupby(study.entries, key=lambda entry: entry.credit):
            results = [entry.result for entry in entries]
            report = Report(created_at=results[0].measured_at, results=results)
            stored += ingest(report, origin=Result.Origin.PUBLISHED, credit=credit, licence=LICENCE)
    return stored
