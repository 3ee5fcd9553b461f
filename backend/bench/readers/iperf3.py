"""Reads the JSON of one run of iperf3 in one direction.

The exit status says nothing: some versions exit 0 when refused or interrupted. A zero from the other end
means that it was never heard from.
"""

import json
import re
from dataclasses import replace
from typing import Any, Literal

from backend.bench.readers.intervals import Interval, sum_intervals
from backend.bench.readers.reading import Measurement, Reading

_DOCUMENT_START = re.compile(r'\{\s*"start"')
_NOT_A_NUMBER = re.compile(r"(?<=:)(\s*)-?(?:nan|inf)\b")


def read_iperf3(text: str) -> Reading:
    """A client's account of a TCP run."""
    document = _find_document(text)
    error = _error(text, document)
    if document is None:
        return Reading("iperf3", "failed", error=error)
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


def read_iperf3_udp(client_text: str, server_text: str, warmup_s: float, end_s: float) -> Reading:
    """From the receiver's own intervals. The totals mix the sender's rate with the receiver's loss."""
    client, server = _find_document(client_text), _find_document(server_text)
    if error := _error(client_text, client) or _error(server_text, server):
        return Reading("iperf3", "failed", error=error)
    is_reverse = bool(_at(client, "start", "test_start", "reverse"))
    receiver, sender = (client, server) if is_reverse else (server, client)
    arrived = sum_intervals(_intervals(receiver), warmup_s, end_s)
    if not arrived:
        return Reading("iperf3", "failed", error="datagrams did not arrive, or stopped arriving")
    sent = sum_intervals(_intervals(sender), warmup_s, end_s)
    direction: Literal["forward", "reverse"] = "reverse" if is_reverse else "forward"
    return Reading(
        "iperf3",
        "ok",
        [replace(arrived, direction=direction, sender_bps=sent.receiver_bps if sent else None)],
    )


def read_default_segment_bytes(client_text: str) -> int | None:
    """Of the control connection, which takes the same path as the data but is not given a plan's size."""
    return _count(_find_document(client_text), "start", "tcp_mss_default") or None


def read_client_address(server_text: str) -> str | None:
    """Where the server saw the connection come from."""
    host = _at(_find_document(server_text), "start", "accepted_connection", "host")
    return host.removeprefix("::ffff:") if isinstance(host, str) else None


def _error(text: str, document: dict[str, Any] | None) -> str | None:
    if document is None:
        said = "" if _DOCUMENT_START.search(text) else text.strip()[-200:]
        return said or "its output is missing or cut off"
    return str(document["error"]).removeprefix("error - ")[:200] if document.get("error") else None


def _intervals(document: object) -> list[Interval]:
    listed = _at(document, "intervals")
    sums = [_at(each, "sum") for each in listed] if isinstance(listed, list) else []
    return [
        Interval(
            _amount(each, "start") or 0,
            _amount(each, "end") or 0,
            _count(each, "bytes") or 0,
            _count(each, "packets"),
            lost if isinstance(lost := _at(each, "lost_packets"), int) else None,
            _amount(each, "jitter_ms"),
        )
        for each in sums
    ]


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
