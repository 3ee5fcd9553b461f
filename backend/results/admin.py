from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from backend.results.models import Result


@admin.register(Result)
class ResultAdmin(admin.ModelAdmin[Result]):
    """For looking, hiding and deleting: only the ingest writes a result's figures."""

    list_display = ["measured_at", "model", "virtual", "tunnel", "traffic", "status", "origin", "visibility"]
    list_editable = ["visibility"]
    list_filter = ["visibility", "origin", "virtual", "status", "tunnel"]
    search_fields = ["=id", "credit", "model__name", "submitter__username"]
    readonly_fields = [field.name for field in Result._meta.fields if field.name != "visibility"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Result, form: Any, change: bool) -> None:
        # A running job may have stored newer figures since the row was read.
        obj.save(update_fields=["visibility"])
