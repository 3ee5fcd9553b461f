"""Interprets uploads in tests, and writes iperf3's text for given figures."""

from datetime import UTC, datetime
from uuid import UUID

from backend.bench.uploads.detection import interpret
from backend.bench.uploads.interpretation import Upload

RECEIVED_AT = datetime(2100, 1, 1, tzinfo=UTC)
ANSWERS = {
    "model": "TP-Link Archer C7 v5",
    "firmware": "23.05.5",
    "tunnel": "wireguard",
    "topology": "forwarding",
    "client_side": "router",
}


def read(data, upload_id=1, **answers):
    data = data.encode() if isinstance(data, str) else data
    return interpret(Upload(data, RECEIVED_AT, UUID(int=upload_id)), ANSWERS | answers)


def results(data, **answers):
    return read(data, **answers).report.results


def codes(result):
    return [each.code for each in result.caveats]


def _row(mbps):
    return f"[  5]   0.00-10.00  sec  {mbps * 1e7 / 8 / 2**20:.3g} MBytes  {mbps} Mbits/sec"


def _head(port, host, *, reverse=False):
    return (
        f"Connecting to host {host}, port 5201\n"
        + f"Reverse mode, remote host {host} is sending\n" * reverse
        + f"[  5] local 10.9.0.2 port {port} connected to {host} port 5201\n"
        "- - - - - - - - - - - - - - - - - - - - - - - - -\n"
    )


def tcp_run(mbps, port=40000, host="10.9.0.1", *, reverse=False):
    return (
        f"{_head(port, host, reverse=reverse)}[ ID] Interval           Transfer     Bitrate         Retr\n"
        f"{_row(mbps + 1)}    0             sender\n{_row(mbps)}                  receiver\n\niperf Done.\n"
    )


def interrupted_run(mbps, port=40000):
    return (
        f"{_head(port, '10.9.0.1')}[ ID] Interval           Transfer     Bitrate         Retr\n"
        f"{_row(mbps)}    0             sender\n"
        "[  5]   0.00-10.00  sec  0.00 Bytes  0.00 bits/sec                  receiver\n"
        "iperf3: interrupt - the client has terminated\n"
    )


def server_side(mbps, port=40000):
    return (
        f"Server listening on 5201\nAccepted connection from 10.9.0.2, port {port - 2}\n"
        f"[  5] local 10.9.0.1 port 5201 connected to 10.9.0.2 port {port}\n"
        "- - - - - - - - - - - - - - - - - - - - - - - - -\n"
        f"[ ID] Interval           Transfer     Bitrate\n{_row(mbps)}                  receiver\n"
    )


def udp_run(sent_mbps, lost_percent=0, port=40000):
    count = round(sent_mbps * 1e7 / 8 / 1400)
    return (
        f"{_head(port, '10.9.0.1')}"
        "[ ID] Interval           Transfer     Bitrate         Jitter    Lost/Total Datagrams\n"
        f"{_row(sent_mbps)}  0.000 ms  0/{count} (0%)  sender\n"
        f"{_row(sent_mbps * (100 - lost_percent) / 100)}  0.120 ms  {count * lost_percent // 100}/{count} "
        f"({lost_percent}%)  receiver\n\niperf Done.\n"
    )
