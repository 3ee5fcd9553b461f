"""Who may open a page. Strangers are sent to log in; those who lack the role are told so."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.utils.crypto import salted_hmac

from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.pages import View

_ANSWERED = "forms_answered"
_REMEMBERED = 50


class MemberRequest(HttpRequest):
    """A request that has passed one of the decorators here."""

    user: User


def is_member(request: HttpRequest) -> bool:
    return isinstance(request.user, User) and request.user.may_use_lab


def is_operator(request: HttpRequest) -> bool:
    return isinstance(request.user, User) and request.user.is_operator


def is_moderator(request: HttpRequest) -> bool:
    return isinstance(request.user, User) and request.user.may_moderate


def _guard(view: View, *, is_allowed: Callable[[HttpRequest], bool], refusal: str = "") -> View:
    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if is_allowed(request):
            return view(request, *args, **kwargs)
        if "HX-Request" in request.headers:
            # A redirect would put the login page inside the page that polls.
            return HttpResponse(headers={"HX-Refresh": "true"})
        if request.user.is_authenticated:
            raise PermissionDenied(refusal)
        # The way back is a GET, which an action's address would refuse.
        return redirect_to_login("/" if request.method == "POST" else request.get_full_path())

    return guarded


# Every account is a contributor's.
contributors_only = partial(_guard, is_allowed=lambda request: request.user.is_authenticated)
moderators_only = partial(_guard, is_allowed=is_moderator, refusal="This is for moderators.")
members_only = partial(
    _guard, is_allowed=is_member, refusal="This is for the lab's members. An operator can make you one."
)
operators_only = partial(_guard, is_allowed=is_operator, refusal="This is for the lab's operators.")


def refuse_resent_form(request: MemberRequest) -> None:
    """A page that shows a secret once is the answer to a POST, which reloading sends again.

    Call it last in the transaction that makes the secret. Each showing of a form has its own CSRF field.
    """
    digest = salted_hmac(__name__, request.path + request.POST.urlencode()).hexdigest()
    # Of two that come at once, the second must see the first.
    User.objects.select_for_update(no_key=True).get(pk=request.user.pk)
    answered = request.session.load().get(_ANSWERED, [])
    if digest in answered:
        raise UserError(
            "This form was sent before, so nothing was made or changed. What it made cannot be shown again."
        )
    request.session[_ANSWERED] = [digest, *answered][:_REMEMBERED]
    request.session.save()


def lab_members() -> QuerySet[User]:
    return User.objects.filter(Q(is_lab_member=True) | Q(is_operator=True), is_active=True)
