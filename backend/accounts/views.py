import secrets
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from backend.accounts import audit
from backend.accounts.access import MemberRequest, contributors_only, operators_only, refuse_resent_form
from backend.accounts.audit import LOGGED_IN
from backend.accounts.forms import MemberForm, MemberSearch, NewMemberForm, TokenForm
from backend.accounts.models import ApiToken, User
from backend.accounts.tokens import issue_token
from backend.common.locks import Lock, exclusively
from backend.common.pages import PAGE_SIZE, page_of, posted, refusal_as_message, refusal_on_form


@operators_only
@never_cache
def members(request: MemberRequest) -> HttpResponse:
    form = NewMemberForm(posted(request))
    if form.is_valid():
        member = form.save(commit=False)
        return _give_new_password(request, member, "account created", ", ".join(member.roles))
    return _members_page(request, form=form)


@operators_only
def member_edit(request: MemberRequest, pk: int) -> HttpResponse:
    member = _member_to_change(request, pk)
    form = MemberForm(posted(request), instance=member)
    if form.is_valid():
        with exclusively(Lock.FIRST_OPERATOR):
            # Two operators who demote each other at once must not both succeed.
            get_object_or_404(User, pk=request.user.pk, is_operator=True, is_active=True)
            form.save()
            if form.has_changed():
                audit.record(request.user, "account changed", member, form.describe_changes())
        messages.success(request, f"Saved {member.username}.")
        return redirect("members")
    changes = audit.trail(member).exclude(action=LOGGED_IN)
    context = {"member": member, "form": form, "trail": changes[:PAGE_SIZE]}
    return render(request, "accounts/member_edit.html", context)


@operators_only
@require_POST
@never_cache
def member_password(request: MemberRequest, pk: int) -> HttpResponse:
    return _give_new_password(request, _member_to_change(request, pk), "password replaced")


@contributors_only
@never_cache
def tokens(request: MemberRequest) -> HttpResponse:
    form, secret = TokenForm(posted(request), user=request.user), None
    if form.is_valid():
        with refusal_on_form(form), transaction.atomic():
            wanted = form.cleaned_data
            token, made = issue_token(request.user, wanted["name"], form.expires_at(), wanted["scopes"])
            audit.record(request.user, "token made", request.user, _describe(token))
            refuse_resent_form(request)
            form, secret = TokenForm(user=request.user), made
    context = {"form": form, "secret": secret, "tokens": request.user.tokens.order_by("-id")}
    return render(request, "accounts/tokens.html", context)


@contributors_only
@require_POST
def token_revoke(request: MemberRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(request.user.tokens, pk=pk)
    with transaction.atomic():
        audit.record(request.user, "token revoked", request.user, _describe(token))
        token.delete()
    messages.success(request, f"Revoked {token.name}.")
    return redirect("tokens")


def _describe(token: ApiToken) -> str:
    """Without its name, which is its owner's text and would outlast the account."""
    return f"Token {token.pk}, for {' and '.join(token.scopes)}, until {token.expires_at:%Y-%m-%d}"


def _member_to_change(request: MemberRequest, pk: int) -> User:
    member = get_object_or_404(User, pk=pk)
    if member == request.user:
        raise PermissionDenied("Another operator must change your account, so that the lab always has one.")
    if member.is_superuser and not request.user.is_superuser:
        raise PermissionDenied(
            "This account can use Django's admin, so only another such account may change it."
        )
    return member


def _give_new_password(request: MemberRequest, member: User, action: str, detail: str = "") -> HttpResponse:
    """Answers with the page itself: across a redirect the password would have to be stored."""
    password = secrets.token_urlsafe(12)
    member.set_password(password)
    with refusal_as_message(request), transaction.atomic():
        member.save()
        audit.record(request.user, action, member, detail)
        refuse_resent_form(request)
        return _members_page(request, form=NewMemberForm(), password=password, password_of=member)
    return redirect("members")


def _members_page(request: MemberRequest, **context: object) -> HttpResponse:
    search = MemberSearch(request.GET)
    order = ("-is_active", "-is_operator", "-is_moderator", "-is_lab_member", "username")
    page = page_of(request, search.narrow(User.objects.order_by(*order)))
    return render(request, "accounts/members.html", {"page": page, "search": search, **context})


def context_processor(request: HttpRequest) -> dict[str, Any]:
    """What the masthead and the account pages need to know."""
    is_account_page = request.path.startswith("/accounts/")
    page = request.GET.get("next") or request.POST.get("next") if is_account_page else request.path
    return {
        "signup_open": settings.SIGNUP_OPEN,
        "github_login": settings.GITHUB_LOGIN,
        "mail_goes_to_files": not settings.EMAIL_URL,
        # For links to the pages that log in, so that a visitor comes back to their draft.
        "way_back": f"?{urlencode({'next': page})}" if page and page != "/" else "",
    }
