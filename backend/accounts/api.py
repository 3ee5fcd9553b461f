"""Who may call the API: a lab member, known by a bearer token or by the site's session."""

from typing import Any

from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.security import HttpBearer, SessionAuth

from backend.accounts.models import User
from backend.accounts.tokens import user_with_token


class MemberRequest(HttpRequest):
    """What a route behind MEMBERS receives."""

    auth: User


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        user = user_with_token(token)
        return _require_member(user) if user else None


class Session(SessionAuth):
    def __call__(self, request: HttpRequest) -> Any:
        # Checked ahead of CSRF, so that a script with a wrong token is told just that.
        if not request.user.is_authenticated:
            return None
        return _require_member(request.user) and super().__call__(request)


def _require_member(user: User) -> User:
    if not user.may_use_lab:
        raise HttpError(403, "This is for lab members. Ask an operator to make you one.")
    return user


MEMBERS = [Token(), Session()]
