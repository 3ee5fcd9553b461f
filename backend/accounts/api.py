"""Who may call the API: an account, known by a bearer token or by the site's session."""

from typing import Any

from django.http import HttpRequest
from ninja.errors import AuthenticationError, HttpError
from ninja.security import HttpBearer, SessionAuth

from backend.accounts import rate_limits
from backend.accounts.models import ApiToken, User
from backend.accounts.tokens import find_token, note_use


class MemberRequest(HttpRequest):
    """What a route behind OPERATORS, MEMBERS or CONTRIBUTORS receives."""

    auth: User


class TokenRefused(AuthenticationError):
    """A 401 with its reason. Raised, so that a route that also serves strangers does not take it for one."""


class Token(HttpBearer):
    def __init__(self, scope: ApiToken.Scope, *, operators_only: bool = False) -> None:
        super().__init__()
        self.scope, self.operators_only = scope, operators_only

    def authenticate(self, request: HttpRequest, token: str) -> User:
        rate_limits.limit_unknown_tokens(request)
        found = find_token(token.strip())
        if found is None:
            rate_limits.count_unknown_token(request, token)
            raise TokenRefused(message="This token is unknown or revoked. Make one at /accounts/tokens/.")
        if found.has_expired:
            raise TokenRefused(
                message=f"This token expired on {found.expires_at:%Y-%m-%d}. Make one at /accounts/tokens/."
            )
        _require_role(found.user, self)
        if self.scope not in found.scopes:
            raise HttpError(403, f"This token lacks the scope '{self.scope}'. Make one at /accounts/tokens/.")
        note_use(found)
        return found.user


class Session(SessionAuth):
    def __init__(self, scope: ApiToken.Scope, *, operators_only: bool = False) -> None:
        super().__init__()
        self.scope, self.operators_only = scope, operators_only

    def __call__(self, request: HttpRequest) -> Any:
        # Checked ahead of CSRF, so that a script with no token is told just that.
        if not request.user.is_authenticated:
            return None
        _require_role(request.user, self)
        return super().__call__(request)


def _require_role(user: User, rule: Token | Session) -> None:
    if rule.operators_only and not user.is_operator:
        raise HttpError(403, "This is for the lab's operators.")
    if rule.scope not in user.scopes:
        raise HttpError(403, "This is for lab members. Ask an operator to make you one.")


MEMBERS = [Token(ApiToken.Scope.LAB), Session(ApiToken.Scope.LAB)]
OPERATORS = [Token(ApiToken.Scope.LAB, operators_only=True), Session(ApiToken.Scope.LAB, operators_only=True)]
CONTRIBUTORS = [Token(ApiToken.Scope.SUBMIT), Session(ApiToken.Scope.SUBMIT)]
