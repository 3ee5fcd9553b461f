"""Reads the JSON of one TCP run of iperf3 in one direction.

The exit status says nothing: some versions exit 0 when refused or interrupted. A zero from the other end
means that it was never heard from.
"""

import json
import re
from typing import Any

from backend.bench.readers.reading import Measurement, Reading

_DOCUMENT_START = re.compile(r'\{\s*"start"')
_NOT_A_NUMBER = re.compile(r"(?<=:)(\s*)-?(?:nan|inf)\b")


def read_iperf3(text: str) -> Reading:
    document = _find_document(text)
    if document is None:
        said = "" if _DOCUMENT_START.search(text) else text.strip()[-200:]
        return Reading("iperf3", "failed", error=said or "its output is missing or cut off")
    error = document.get("error")
    error = str(error).removeprefix("error - ")[:200] if error else None
    measurement = Measurement(
        direction="reverse" if _at(document, "start", "test_start", "reverse") else "forward",
        receiver_bps=_amount(document, "end", "sum_received", "bits_per_second") or None,
        sender_bps=_amount(document, "end", "sum_sent", "bits_per_second") or None,
        received_bytes=_count(document, "end", "sum_received", "bytes") or None,
        duration_s=_amount(document, "end", "sum_received", "seconds") or None,
        streams=_count(document, "start", "test_start", "num_streams") or None,
        retransmits=_count(document, "end", "sum_sent", "retransmits"),
    )
    if not measurement.receiver_bps and not measurement.sender_bps:
        return Reading("iperf3", "failed", error=error or "no data was carried")
    if error or not measurement.receiver_bps:
        return Reading("iperf3", "partial", [measurement], error or "the receiver counted nothing")
    return Reading("iperf3", "ok", [measurement])


def read_client_address(server_text: str) -> str | None:
    """Where the server saw the connection come from."""
    host = _at(_find_document(server_text), "start", "accepted_connection", "host")
    return host.removeprefix("::ffff:") if isinstance(host, str) else None


def _find_document(text: str) -> dict[str, Any] | None:
    """Warnings may come before it and errors after it."""
    start = _DOCUMENT_START.search(text)
    if not start:
        return None
    try:
        document: dict[str, Any] = json.JSONDecoder().raw_decode(
            _NOT_A_NUMBER.sub(r"\1null", text[start.start() :])
        )[0]
    except (ValueError, RecursionError):
        return None
    return document


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _amount(document: object, *keys: str) -> float | None:
    value = _at(document, *keys)
    return value if isinstance(value, int | float) and 0 <= value < 1e18 else None


def _count(document: object, *keys: str) -> int | None:
    value = _amount(document, *keys)
    return None if value is None else int(value)
