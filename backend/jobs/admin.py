from django.contrib import admin

from backend.jobs.models import Job, Lease, Plan

admin.site.register(Plan)
admin.site.register(Job, list_display=["id", "testbed", "owner", "state", "queued_at"], list_filter=["state"])
admin.site.register(
    Lease, list_display=["__str__", "expires_at", "released_at"], raw_id_fields=["job", "errand"]
)
