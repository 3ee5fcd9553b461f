"""Tables of typed results: CSV, TSV, xlsx and Markdown."""

from backend.bench.uploads.tables.reports import interpret_table
from backend.bench.uploads.tables.templates import template

__all__ = ["interpret_table", "template"]
