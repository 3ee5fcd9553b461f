"""Where allauth's second factor differs from its defaults."""

from typing import Any

import qrcode
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.base.views import AuthenticateView
from allauth.mfa.models import Authenticator
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from qrcode.image.svg import SvgPathFillImage

from backend.accounts.models import SecondFactorSecret, User
from backend.common.encryption import cipher, decrypt

UNREADABLE = (
    "The site has lost the key to your second factor. Its host can restore the key, or remove the factor."
)


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    """allauth keeps what `encrypt` returns inside JSON, where a change of keys would miss it. So it gets an id."""

    def encrypt(self, text: str) -> str:
        return str(SecondFactorSecret.objects.create(encrypted_text=cipher().encrypt(text.encode())).pk)

    def decrypt(self, encrypted_text: str) -> str:
        secret = SecondFactorSecret.objects.get(pk=encrypted_text)
        return decrypt(secret.encrypted_text, ValidationError(UNREADABLE)).decode()

    def build_totp_svg(self, url: str) -> str:
        """With a white ground of its own, or no phone could read it on a dark page."""
        return str(qrcode.make(url, image_factory=SvgPathFillImage).to_string(encoding="unicode"))

    def get_totp_label(self, user: User) -> str:
        return user.username


class CodeView(AuthenticateView):  # type: ignore[misc]
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        """allauth takes a post with no code for a security key's, which this site does not offer."""
        if "code" not in request.POST:
            return redirect("mfa_authenticate")
        return super().post(request, *args, **kwargs)  # type: ignore[no-any-return]


@receiver(post_delete, sender=Authenticator)
def _delete_secret(instance: Authenticator, **_: Any) -> None:
    SecondFactorSecret.objects.filter(pk=instance.data.get("secret") or instance.data.get("seed")).delete()


def unguarded_operators() -> QuerySet[User]:
    guarded = Authenticator.objects.filter(type=Authenticator.Type.TOTP).values("user")
    return User.objects.filter(is_operator=True, is_active=True).exclude(pk__in=guarded)
