from typing import Any, cast

from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from backend.accounts import audit
from backend.accounts.models import User
from backend.results.models import Result


@admin.register(Result)
class ResultAdmin(admin.ModelAdmin[Result]):
    """For looking, hiding and deleting: only the ingest writes a result's figures. Each change is audited."""

    audits_itself = True
    list_display = ["measured_at", "model", "virtual", "tunnel", "traffic", "status", "origin", "visibility"]
    list_editable = ["visibility"]
    list_filter = ["visibility", "origin", "evidence", "virtual", "status", "tunnel"]
    search_fields = ["=id", "credit", "model__name", "submitter__username"]
    readonly_fields = [field.name for field in Result._meta.fields if field.name != "visibility"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Result, form: Any, change: bool) -> None:
        # A running job may have stored newer figures since the row was read.
        obj.save(update_fields=["visibility"])
        if "visibility" in form.changed_data:
            detail = f"From {form.initial['visibility']} to {obj.visibility}."
            audit.record(cast(User, request.user), "visibility-changed", obj, detail)

    def delete_model(self, request: HttpRequest, obj: Result) -> None:
        self.delete_queryset(request, Result.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Result]) -> None:
        for row in queryset.select_related("model"):
            audit.record(
                cast(User, request.user), "deleted", row, f"{row.tunnel} on {row.model}, by {row.credit}."
            )
        queryset.delete()
