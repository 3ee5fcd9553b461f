"""Reads the JSON of iperf3, as one document or as a stream of events.

The exit status says nothing: some versions exit 0 when refused or interrupted. A zero from the other end
means that it was never heard from.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from backend.bench.readers.contract import Direction, JsonObject, Measurement, Protocol, Reading
from backend.bench.readers.iperf.rows import SUM, IperfRow, judge, percent, sum_intervals
from backend.bench.readers.json_objects import amount, at, count, decode_object, words
from backend.bench.readers.lines import ip_version

_DOCUMENT_START = re.compile(r'\{\s*"start"')
_PROTOCOLS: dict[str | None, Protocol] = {"TCP": "tcp", "UDP": "udp"}
_CUT_OFF = "its output is missing or cut off"
_LATEST_TIME_S = 2**33


def read_iperf3(text: str) -> Reading:
    """The first run in the text."""
    document = _find_document(text)
    if document is None:
        named = re.search(r'"protocol":\s*"(\w+)"', text)
        protocol = _PROTOCOLS.get(named and named[1])
        return Reading("iperf3", "failed", error=_error(text, None), protocol=protocol)
    return read_document(document)


def read_document(document: dict[str, Any]) -> Reading:
    start = document.get("start")
    protocol = _PROTOCOLS.get(words(start, "test_start", "protocol"))
    if not at(start, "test_start") and at(start, "tcp_mss_default"):
        protocol = "tcp"
    if at(document, "end", "sum_bidir_reverse") or at(document, "end", "sum_sent_bidir_reverse"):
        both = [_measure(document, "forward"), _measure(document, "reverse", "_bidir_reverse")]
        measurements = [replace(each, simultaneous=True) for each in both]
    else:
        measurements = [_measure(document, "reverse" if at(start, "test_start", "reverse") else "forward")]
    is_server = bool(at(start, "accepted_connection"))
    # Before 3.11, the totals of UDP have no receiver's rate.
    has_receiver = protocol != "udp" or bool(at(document, "end", "sum_received"))
    is_whole = all(
        each.receiver_bps or not has_receiver or (is_server and each.direction == "reverse")
        for each in measurements
    )
    time_s = amount(start, "timestamp", "timesecs")
    address = words(start, "connected", 0, "remote_host")
    return replace(
        judge("iperf3", measurements, _error("", document), is_whole=is_whole),
        protocol=protocol,
        version=(words(start, "version") or "").removeprefix("iperf ") or None,
        started_at=datetime.fromtimestamp(time_s, UTC) if time_s and time_s < _LATEST_TIME_S else None,
        ip_version=ip_version(address),
        address=address,
    )


def read_events(events: list[JsonObject]) -> Reading:
    """One run of `--json-stream`."""
    document = {words(each.value, "event") or "": at(each.value, "data") for each in events}
    reading = read_document(document if "end" in document else {"error": _CUT_OFF} | document)
    return replace(reading, text="\n".join(each.text for each in events))


def _measure(document: dict[str, Any], direction: Direction, suffix: str = "") -> Measurement:
    start, end = document.get("start"), document.get("end")
    sent, received = at(end, f"sum_sent{suffix}"), at(end, f"sum_received{suffix}")
    streams = count(start, "test_start", "num_streams") or None
    is_udp = words(start, "test_start", "protocol") == "UDP"
    datagrams = received if is_udp and amount(received, "bytes") else None
    if is_udp and received is None:
        # This has the sender's rate, beside the receiver's loss and jitter if the receiver was heard from.
        sent = at(end, f"sum{suffix}")
        receives_here = bool(at(start, "accepted_connection")) == (direction == "forward")
        was_heard = not at(start, "accepted_connection") and not document.get("error")
        datagrams = sent if receives_here or was_heard else None
    sender_bps = amount(sent, "bits_per_second") or None
    target_bps = amount(start, "test_start", "target_bitrate") or amount(start, "target_bitrate")
    return Measurement(
        direction=direction,
        receiver_bps=amount(received, "bits_per_second") or None,
        sender_bps=sender_bps,
        received_bytes=count(received, "bytes") or None,
        sent_bytes=count(sent, "bytes") or None,
        duration_s=amount(received if amount(received, "bytes") else sent, "seconds") or None,
        streams=streams,
        retransmits=count(sent, "retransmits") if sender_bps else None,
        loss_percent=percent(amount(datagrams, "lost_percent")),
        jitter_ms=amount(datagrams, "jitter_ms"),
        payload_bytes=(count(start, "test_start", "blksize") if is_udp else count(start, "tcp_mss")) or None,
        offered_bps=target_bps * streams if target_bps and streams else None,
    )


def read_iperf3_udp(client_text: str, server_text: str, warmup_s: float, end_s: float) -> Reading:
    """From the receiver's own intervals. The totals mix the sender's rate with the receiver's loss."""
    client, server = _find_document(client_text), _find_document(server_text)
    if error := _error(client_text, client) or _error(server_text, server):
        return Reading("iperf3", "failed", error=error)
    is_reverse = bool(at(client, "start", "test_start", "reverse"))
    receiver, sender = (client, server) if is_reverse else (server, client)
    arrived = sum_intervals(_intervals(receiver), warmup_s, end_s)
    if not arrived:
        return Reading("iperf3", "failed", error="datagrams did not arrive, or stopped arriving")
    sent = sum_intervals(_intervals(sender), warmup_s, end_s)
    direction: Direction = "reverse" if is_reverse else "forward"
    measured = replace(arrived, direction=direction, sender_bps=sent.receiver_bps if sent else None)
    return Reading("iperf3", "ok", [measured])


def read_default_segment_bytes(client_text: str) -> int | None:
    """Of the control connection, which takes the same path as the data but is not given a plan's size."""
    return count(_find_document(client_text), "start", "tcp_mss_default") or None


def read_client_address(server_text: str) -> str | None:
    """Where the server saw the connection come from."""
    host = at(_find_document(server_text), "start", "accepted_connection", "host")
    return host.removeprefix("::ffff:") if isinstance(host, str) else None


def _error(text: str, document: dict[str, Any] | None) -> str | None:
    if document is None:
        said = "" if _DOCUMENT_START.search(text) else text.strip()[-200:]
        return said or _CUT_OFF
    return (
        (words(document, "error") or "it failed").removeprefix("error - ") if document.get("error") else None
    )


def _intervals(document: object) -> list[IperfRow]:
    listed = at(document, "intervals")
    sums = [at(each, "sum") for each in listed] if isinstance(listed, list) else []
    return [
        IperfRow(
            SUM,
            amount(each, "start") or 0,
            amount(each, "end") or 0,
            count(each, "bytes") or 0,
            expected_packets=count(each, "packets"),
            lost_packets=lost if isinstance(lost := at(each, "lost_packets"), int) else None,
            jitter_ms=amount(each, "jitter_ms"),
        )
        for each in sums
    ]


def _find_document(text: str) -> dict[str, Any] | None:
    """Warnings may come before it and errors after it."""
    start = _DOCUMENT_START.search(text)
    try:
        return decode_object(text[start.start() :])[0] if start else None
    except RecursionError:
        return None
