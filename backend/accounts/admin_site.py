"""Django's admin, with the site's way in and the site's audit log."""

from typing import TYPE_CHECKING, Any, cast

from django.contrib import admin
from django.contrib.admin.apps import AdminConfig
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

if TYPE_CHECKING:
    from backend.accounts.models import User


class SiteAdminConfig(AdminConfig):
    default_site = "backend.accounts.admin_site.AdminSite"


class AdminSite(admin.AdminSite):
    """Its own forms that ask for a password would be ways round the limits on attempts."""

    site_header = site_title = "tunnelbench admin"

    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        admin_class = admin_class or admin.ModelAdmin
        if not getattr(admin_class, "audits_itself", False):
            admin_class = type(admin_class.__name__, (_Audited, admin_class), {})
        super().register(model_or_iterable, admin_class, **options)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        from django.contrib.auth.views import redirect_to_login

        if self.has_permission(request):
            return redirect("admin:index")
        if request.user.is_authenticated:
            raise PermissionDenied("This is for the accounts that may use Django's admin.")
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")


class _Audited(admin.ModelAdmin):  # type: ignore[type-arg]
    """Names the fields that changed, and never their values, which may be addresses or keys."""

    def log_addition(self, request: HttpRequest, obj: Model, message: Any) -> Any:
        _record(request, "added in the admin", obj)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Model, message: Any) -> Any:
        entry = super().log_change(request, obj, message)
        _record(request, "changed in the admin", obj, entry.get_change_message())
        return entry

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            _record(request, "deleted in the admin", row)
        return super().log_deletions(request, queryset)


def _record(request: HttpRequest, action: str, row: Model, detail: str = "") -> None:
    # Django imports this module before any model may be.
    from backend.accounts import audit

    audit.record(cast("User", request.user), action, row, detail)
