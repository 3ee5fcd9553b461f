from django.contrib import admin
from django.http import HttpRequest

from backend.results.models import Result


@admin.register(Result)
class ResultAdmin(admin.ModelAdmin[Result]):
    """For looking and deleting: only the ingest writes results."""

    list_display = ["measured_at", "model", "virtual", "tunnel", "traffic", "direction", "status", "origin"]
    list_filter = ["origin", "virtual", "status", "tunnel"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Result | None = None) -> bool:
        return False
