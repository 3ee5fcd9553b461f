from allauth.mfa.admin import Authenticator
from django.contrib import admin
from django.contrib.auth import admin as auth_admin

from backend.accounts.models import User

# Or one stolen session could take away, or swap, anybody's second factor.
admin.site.unregister(Authenticator)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin[User]):
    fieldsets = (
        *(auth_admin.UserAdmin.fieldsets or ()),
        ("Lab", {"fields": ["is_lab_member", "is_moderator", "is_operator", "needs_verified_email"]}),
    )
    list_display = ["username", "is_lab_member", "is_moderator", "is_operator", "is_staff", "is_active"]
