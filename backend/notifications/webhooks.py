"""Signed calls to a receiver, in the Standard Webhooks format (standardwebhooks.com)."""

import base64
import hmac
import secrets
import time
from datetime import datetime
from typing import Any

import requests
from pydantic_core import to_json

from backend.common.encryption import cipher, decrypt
from backend.common.http import Session
from backend.notifications.errors import NotDelivered
from backend.notifications.models import Delivery, Webhook

TIMEOUT_S = 5


def payload(kind: str, at: datetime, data: dict[str, Any]) -> str:
    return to_json({"type": kind, "timestamp": at, "data": data}).decode()


def renew_secret(webhook: Webhook) -> str:
    """Save it with a new secret, and return that for showing once."""
    key = secrets.token_bytes(32)
    webhook.encrypted_secret = cipher().encrypt(key)
    webhook.save()
    return "whsec_" + base64.b64encode(key).decode()


def signature(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(digest).decode()


def call(webhook: Webhook, delivery: Delivery) -> None:
    """Reads no row, so any thread may run it."""
    key = decrypt(webhook.encrypted_secret, NotDelivered("Its secret cannot be decrypted. Make a new one."))
    message_id, timestamp, body = f"msg_{delivery.public_id.hex}", int(time.time()), delivery.body.encode()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "tunnelbench",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": signature(key, message_id, timestamp, body),
    }
    try:
        with (
            Session() as session,
            session.post(webhook.url, body, headers=headers, timeout=TIMEOUT_S, stream=True) as response,
        ):
            status = response.status_code
    except requests.Timeout:
        raise NotDelivered(f"No answer within {TIMEOUT_S} s.") from None
    except requests.exceptions.SSLError:
        raise NotDelivered("TLS failed. Check the receiver's certificate.") from None
    # urllib3 reports a host name that it cannot encode as a ValueError.
    except (requests.RequestException, ValueError):
        raise NotDelivered("Could not connect, or the answer was not HTTP.") from None
    if not 200 <= status < 300:
        raise NotDelivered(f"Answered {status}." + " Redirects are not followed." * (300 <= status < 400))
