"""Everyone's use of the lab, and each member's limits."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from backend.accounts import audit
from backend.accounts.access import MemberRequest, operators_only
from backend.common.pages import page_of, posted
from backend.jobs import quotas
from backend.jobs.forms import QuotaForm
from backend.jobs.models import Quota

RECENT_CHANGES = 10


@operators_only
@require_safe
def quota_list(request: MemberRequest) -> HttpResponse:
    return render(request, "jobs/quota_list.html", {"page": page_of(request, quotas.members())})


@operators_only
def member_quota(request: MemberRequest, pk: int) -> HttpResponse:
    member = get_object_or_404(quotas.members(), pk=pk)
    own = Quota.objects.filter(user=member).values("weekly_hours", "max_queued_jobs").first()
    form = QuotaForm(posted(request), initial=dict(own or {}))
    if form.is_valid():
        quotas.set_quota(member, by=request.user, **form.cleaned_data)
        messages.success(request, f"Saved the quota of {member.username}.")
        return redirect("quotas")
    changes = audit.trail(member).filter(action=quotas.ACTION)[:RECENT_CHANGES]
    return render(request, "jobs/quota_form.html", {"member": member, "form": form, "changes": changes})
