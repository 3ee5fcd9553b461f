"""An authenticator app, from another implementation of RFC 6238 than the site's."""

import base64
import time

from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor import totp

SECRET = base64.b32encode(b"a key of twenty byte").decode()


def app_code(secret=SECRET, ahead_s=0):
    return totp.TOTP(base64.b32decode(secret), 6, SHA1(), 30).generate(time.time() + ahead_s).decode()


def add_second_factor(user):
    """Returns the recovery codes."""
    TOTP.activate(user, SECRET)
    return RecoveryCodes.activate(user).get_unused_codes()
