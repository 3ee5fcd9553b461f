import secrets

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.accounts.forms import MemberForm, NewMemberForm, TokenForm
from backend.accounts.models import User
from backend.accounts.tokens import issue_token
from backend.config.pages import page_of, posted, refusal_on_form


@operators_only
@never_cache
def members(request: MemberRequest) -> HttpResponse:
    form = NewMemberForm(posted(request))
    if form.is_valid():
        return _give_new_password(request, form.save(commit=False))
    return _members_page(request, form=form)


@operators_only
def member_edit(request: MemberRequest, pk: int) -> HttpResponse:
    member = _member_to_change(request, pk)
    form = MemberForm(posted(request), instance=member)
    if form.is_valid():
        form.save()
        messages.success(request, f"Saved {member.username}.")
        return redirect("members")
    return render(request, "accounts/member_edit.html", {"member": member, "form": form})


@operators_only
@require_POST
@never_cache
def member_password(request: MemberRequest, pk: int) -> HttpResponse:
    return _give_new_password(request, _member_to_change(request, pk))


@members_only
@never_cache
def tokens(request: MemberRequest) -> HttpResponse:
    form, secret = TokenForm(posted(request)), None
    if form.is_valid():
        with refusal_on_form(form):
            _, secret = issue_token(request.user, form.cleaned_data["name"], form.expires_at())
            form = TokenForm()
    context = {
        "form": form,
        "secret": secret,
        "tokens": request.user.tokens.order_by("-id"),
        "now": timezone.now(),
    }
    return render(request, "accounts/tokens.html", context)


@members_only
@require_POST
def token_revoke(request: MemberRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(request.user.tokens, pk=pk)
    token.delete()
    messages.success(request, f"Revoked {token.name}.")
    return redirect("tokens")


def _member_to_change(request: MemberRequest, pk: int) -> User:
    member = get_object_or_404(User, pk=pk)
    if member == request.user:
        raise PermissionDenied("Another operator must change your account, so that the lab always has one.")
    if member.is_superuser and not request.user.is_superuser:
        raise PermissionDenied(
            "This account can use Django's admin, so only another such account may change it."
        )
    return member


def _give_new_password(request: MemberRequest, member: User) -> HttpResponse:
    """Answers with the page itself: across a redirect the password would have to be stored."""
    password = secrets.token_urlsafe(12)
    member.set_password(password)
    member.save()
    return _members_page(request, form=NewMemberForm(), password=password, password_of=member)


def _members_page(request: MemberRequest, **context: object) -> HttpResponse:
    page = page_of(request, User.objects.order_by("-is_active", "username"))
    return render(request, "accounts/members.html", {"page": page, **context})
