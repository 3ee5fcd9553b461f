"""A submission's page and its actions, and the list of one's own."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from backend.accounts import audit
from backend.accounts.access import MemberRequest, View, contributors_only
from backend.bench.errors import UserError
from backend.common.pages import page_of, refusal_as_message
from backend.inventory.models import HardwareModel
from backend.inventory.services.matching import similar_models
from backend.submissions import allowances, drafts, publishing, sending
from backend.submissions.allowances import OverLimit
from backend.submissions.forms import MODEL_SUGGESTIONS, QuestionsForm
from backend.submissions.models import Submission
from backend.submissions.views.guards import private, refused, remember, remembered, user_of
from backend.submissions.views.preview import preview_context

State = Submission.State
SIMILAR_MODELS = 5
OFFERED_MODELS = 500
_STALE = "Nothing was sent, because the answers were changed elsewhere. Check the new preview first."


def _with_submission(view: Callable[..., HttpResponse]) -> View:
    """Hands the view the submission, if the visitor may see it."""

    @private
    @wraps(view)
    def found(request: HttpRequest, pk: UUID) -> HttpResponseBase:
        submission = Submission.objects.open_to(user_of(request)).defer("upload").filter(pk=pk).first()
        if submission is None:
            context = {"lifetime": allowances.UNCLAIMED_LIFETIME, "link": reverse("submission", args=[pk])}
            return render(request, "submissions/missing.html", context, status=404)
        return view(request, submission)

    return found


@private
@contributors_only
@require_safe
def submission_list(request: MemberRequest) -> HttpResponse:
    page = page_of(request, Submission.objects.filter(author=request.user).briefly())
    return render(request, "submissions/list.html", {"page": page, "waiting": remembered(request)})


@require_http_methods(["GET", "HEAD", "POST"])
@_with_submission
def submission_detail(request: HttpRequest, submission: Submission) -> HttpResponse:
    """The answers and the button that sends are one form, so that no typed answer is left behind."""
    if request.method != "POST":
        return _page(request, submission)
    typed = QuestionsForm.answers_in(request.POST, submission)
    user, previewed = user_of(request), request.POST.get("send")
    try:
        if previewed is not None and submission.state != State.DRAFT:
            return redirect(submission)
        if previewed not in (None, submission.preview_digest):
            messages.error(request, _STALE)
            return redirect(submission)
        if any(text != submission.answers.get(key, "") for key, text in typed.items()):
            allowances.count_answers(request, user)
            drafts.answer(submission, typed)
        if previewed is not None and user:
            return redirect(sending.send(submission, by=user, previewed=previewed))
    except (UserError, OverLimit) as error:
        messages.error(request, str(error))
        # A refused step may have changed the copy in memory.
        stored = Submission.objects.open_to(user).defer("upload").filter(pk=submission.pk).first()
        return refused(_page(request, stored, typed), error) if stored else redirect(submission)
    return redirect(submission.get_absolute_url() + _next_section(submission))


@contributors_only
@require_POST
@_with_submission
def claim(request: MemberRequest, submission: Submission) -> HttpResponse:
    with refusal_as_message(request):
        submission = drafts.claim(submission, request.user)
    return redirect(submission)


@require_http_methods(["GET", "HEAD", "POST"])
@_with_submission
def discard(request: HttpRequest, submission: Submission) -> HttpResponse:
    if request.method != "POST":
        context = {
            "name": "this draft",
            "note": "Its upload and your answers are deleted. None of it was public.",
        }
        return render(request, "parts/delete.html", context)
    with refusal_as_message(request):
        drafts.discard(submission)
        messages.success(request, "The draft is deleted.")
        return redirect("submit")
    return redirect(submission)


@contributors_only
@require_http_methods(["GET", "HEAD", "POST"])
@_with_submission
def withdraw(request: MemberRequest, submission: Submission) -> HttpResponse:
    if request.method != "POST":
        is_waiting = submission.corrections.filter(state=State.HELD).exists()
        context = {"submission": submission, "has_waiting_correction": is_waiting}
        return render(request, "submissions/withdraw.html", context)
    with refusal_as_message(request):
        publishing.withdraw(submission, by=request.user)
    return redirect(submission)


def _next_section(draft: Submission) -> str:
    """Past the questions once they are answered, but never past what was assumed or left out."""
    if draft.report is None:
        return ""
    return "#notes" if draft.notes else "#preview"


def _page(request: HttpRequest, submission: Submission, typed: dict[str, str] | None = None) -> HttpResponse:
    context = preview_context(submission, page=request.GET.get("page"), claimant=user_of(request))
    history = audit.trail(submission).filter(action__in=["sent", *State.values])
    context |= {"corrections": submission.corrections.briefly(), "history": history}
    context["public_version"] = submission.other_public_version()
    if submission.state == State.DRAFT:
        context |= _questions(submission, typed or {})
    elif result := submission.results.usable().first():
        board = {"virtual": str(result.virtual).lower(), "tuned": str(result.tuned).lower()}
        context["board"] = urlencode(board | {"category": result.category})
    response = render(request, "submissions/detail.html", context)
    if submission.author_id is None:
        remember(request, response, submission)
    return response


def _questions(draft: Submission, typed: dict[str, str]) -> dict[str, Any]:
    context: dict[str, Any] = {
        "form": QuestionsForm(draft, typed),
        "unanswered": [
            each["text"]
            for each in draft.questions
            if each["required"] and not draft.answers.get(each["key"])
        ],
    }
    if question := next((each for each in draft.questions if each["key"] == "model"), None):
        text = draft.answers.get("model") or question["suggestion"]
        similar = [str(model) for model in similar_models(text, SIMILAR_MODELS)] if text else []
        measured = HardwareModel.objects.measured().filter(virtual=False)
        context |= {
            "suggestions_id": MODEL_SUGGESTIONS,
            "similar_models": [] if text in similar else similar,
            "offered_models": dict.fromkeys([*similar, *map(str, measured[:OFFERED_MODELS])]),
        }
    return context
