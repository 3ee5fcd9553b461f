"""Where an upload comes in: as a new submission, or as the correction of one."""

from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods, require_safe

from backend.accounts.access import MemberRequest, contributors_only
from backend.bench.errors import UserError
from backend.bench.uploads import limits
from backend.bench.uploads.script import one_line
from backend.bench.uploads.tables import template
from backend.common.pages import posted
from backend.submissions import allowances, drafts
from backend.submissions.allowances import OverLimit
from backend.submissions.forms import UploadForm
from backend.submissions.models import Submission
from backend.submissions.views.guards import private, refused, remembered, takes_uploads, user_of

_LAPTOP_LINES = """\
tunnelbench testbed --router root@ROUTER
tunnelbench measure loopback --testbed testbed.yaml --json > report.json
tunnelbench submit report.json --site {site}"""
_TEMPLATE_TYPES: dict[Literal["csv", "xlsx", "md"], str] = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "md": "text/markdown; charset=utf-8",
}


@takes_uploads
@require_http_methods(["GET", "HEAD", "POST"])
def submit(request: HttpRequest) -> HttpResponse:
    context = {
        "router_line": one_line(settings.SITE_URL),
        "laptop_lines": _LAPTOP_LINES.format(site=settings.SITE_URL),
        "limits": limits,
        "allowances": allowances,
        "waiting": remembered(request),
    }
    return _upload_page(request, "submissions/submit.html", context)


@takes_uploads
@private
@contributors_only
@require_http_methods(["GET", "HEAD", "POST"])
def correct(request: MemberRequest, pk: UUID) -> HttpResponse:
    original = get_object_or_404(Submission.objects.filter(author=request.user).briefly(), pk=pk)
    if original.state in (Submission.State.DRAFT, Submission.State.CORRECTED):
        return redirect(original)
    return _upload_page(request, "submissions/correct.html", {"submission": original}, original)


@require_safe
def table_template(request: HttpRequest, kind: str) -> HttpResponse:
    for known, content_type in _TEMPLATE_TYPES.items():
        if kind == known:
            disposition = content_disposition_header(True, f"tunnelbench-template.{known}")
            return HttpResponse(template(known), content_type, headers={"Content-Disposition": disposition})
    raise Http404


def _upload_page(
    request: HttpRequest, template_name: str, context: dict[str, Any], corrects: Submission | None = None
) -> HttpResponse:
    keeps_upload = corrects is not None and "keep_upload" in request.POST
    form = UploadForm(posted(request), request.FILES if request.method == "POST" else None)
    refusal = None
    if keeps_upload or form.is_valid():
        try:
            allowances.count_upload(request, user_of(request))
            data = bytes(corrects.upload) if corrects and keeps_upload else form.upload()
            submission, is_new = drafts.receive(
                data, author=user_of(request), corrects=corrects, sender=allowances.sender_of(request)
            )
        except (UserError, OverLimit) as error:
            refusal = error
            form.errors.clear()
            form.add_error(None, str(error))
        else:
            if not is_new:
                messages.info(request, "You have uploaded this before, and here it is.")
            return redirect(submission)
    return refused(render(request, template_name, context | {"form": form}), refusal)
