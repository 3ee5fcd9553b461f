"""A page that shows a secret once is the answer to a POST, which reloading sends again."""

from django.utils.crypto import salted_hmac

from backend.accounts.access import MemberRequest
from backend.accounts.models import User
from backend.bench.errors import UserError

_KEY = "forms_answered"
_REMEMBERED = 50


def refuse_replay(request: MemberRequest) -> None:
    """Call it last in the transaction that makes the secret. Each showing of a form has its own CSRF field."""
    digest = salted_hmac(__name__, request.path + request.POST.urlencode()).hexdigest()
    # Of two that come at once, the second must see the first.
    User.objects.select_for_update(no_key=True).get(pk=request.user.pk)
    answered = request.session.load().get(_KEY, [])
    if digest in answered:
        raise UserError(
            "This form was sent before, so nothing was made or changed. What it made cannot be shown again."
        )
    request.session[_KEY] = [digest, *answered][:_REMEMBERED]
    request.session.save()
