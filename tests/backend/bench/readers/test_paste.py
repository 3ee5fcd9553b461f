# ruff: noqa: RUF001, E501
import gzip
import json
import re

import pytest

from backend.bench.errors import UserError
from backend.bench.readers.paste import read_paste
from backend.bench.uploads import limits
from tests.support.tool_output import CAPTURES, SAMPLES, capture, figures, flent, read

BOARD = {
    "kernel": "6.6.73",
    "hostname": "attic",
    "system": "Qualcomm Atheros QCA9533 ver 1 rev 1",
    "model": "TP-Link TL-WR841N/ND v9",
    "board_name": "tplink,tl-wr841-v9",
    "release": {"distribution": "OpenWrt", "version": "24.10.0", "target": "ath79/tiny"},
}
REVERSE = capture("iperf3-3.12-reverse.txt")


def rates(text):
    """Of each run: its outcome, and each direction's Mbit/s received and sent, and streams."""

    def mbps(rate_bps):
        return rate_bps and round(rate_bps / 1e6, 1)

    return [
        (
            run.outcome,
            *((m.direction, mbps(m.receiver_bps), mbps(m.sender_bps), m.streams) for m in run.measurements),
        )
        for run in read(text)
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "iperf3-3.12-parallel.txt": ("ok", ("forward", 40.9, 40.9, 2)),
        "iperf3-3.12-reverse.txt": ("ok", ("reverse", 20.4, 20.4, 1)),
        "iperf3-3.12-reverse-server.txt": ("ok", ("reverse", None, 20.4, 1)),
        "iperf3-3.12-bidir-server.txt": ("ok", ("forward", 20.4, None, 1), ("reverse", None, 20.4, 1)),
        "iperf3-3.12-udp-bidir.txt": ("ok", ("forward", 40.0, 40.1, 2), ("reverse", 40.0, 40.1, 2)),
        "iperf3-3.12-udp-bidir.json": ("ok", ("forward", 20.0, 20.1, 1), ("reverse", 20.0, 20.1, 1)),
        "iperf3-3.12-udp-server.json": ("ok", ("forward", 19.9, None, 1)),
        "iperf3-3.12-omit-verbose.txt": ("ok", ("forward", 20.4, 20.0, 1)),
        "iperf3-3.12-interrupted.txt": ("partial", ("forward", None, 20.0, 1)),
        "iperf3-3.12-interrupted-server.txt": ("partial", ("forward", 29.4, None, 1)),
        "iperf3-3.12-refused.json": ("failed",),
        "iperf2-2.1.8-enhanced.txt": ("ok", ("forward", None, 43.0, 2)),
        "iperf2-2.1.8-sum-only.txt": ("ok", ("forward", None, 42.8, 2)),
        "iperf2-2.1.8-reverse.txt": ("ok", ("reverse", 21.0, None, 1)),
        "iperf2-2.1.8-reverse-server.txt": ("ok", ("reverse", None, 14.1, 1)),
        "iperf2-2.1.8-duplex.txt": ("ok", ("forward", None, 21.5, 1), ("reverse", 21.0, None, 1)),
        "iperf2-2.1.8-duplex-server.txt": ("ok", ("forward", 21.4, None, 1), ("reverse", None, 21.5, 1)),
        "iperf2-2.1.8-udp.txt": ("ok", ("forward", 21.0, 21.0, 1)),
        "iperf2-2.1.8-udp-reverse.txt": ("ok", ("reverse", 21.1, None, 1)),
        "iperf2-2.1.8-csv.txt": ("ok", ("forward", None, 42.7, 2)),
        "iperf2-2.1.8-csv-udp.txt": ("partial", ("forward", None, 21.0, 1)),
        "iperf2-2.1.8-csv-udp-server.txt": ("ok", ("forward", 21.0, None, 1)),
        "iperf2-2.1.8-refused.txt": ("failed",),
        "iperf2-2.1.8-interrupted.txt": ("failed",),
    }.items(),
)
def test_captures(name, expected):
    assert rates(capture(name)) == [expected]


def test_verbose_text_has_the_runs_settings():
    (run,) = read(capture("iperf3-3.12-udp-verbose.txt"))

    assert (run.version, run.ip_version, run.started_at.isoformat()) == (
        "3.12",
        4,
        "2026-12-25T15:25:20+00:00",
    )
    assert (run.measurements[0].payload_bytes, run.measurements[0].offered_bps) == (500, 20e6)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_each_runs_own_text_reads_as_that_run(path):
    readings = read_paste(path.read_bytes()).readings

    assert readings
    for each in readings:
        assert figures(read(each.text)) == figures([each])


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "quoted": lambda text: re.sub("(?m)^", "> > ", text).encode(),
    "indented": lambda text: re.sub("(?m)^", "    ", text).encode(),
    "fenced": lambda text: f"Mine:\n```{text.strip()}```\nIs that good?".encode(),
    "bbcode": lambda text: f"[code]{text.strip()}[/code]".encode(),
    "coloured": lambda text: re.sub("(?m)^(.*)$", "\x1b[1;32m\\1\x1b[0m", text).encode(),
    "web page": lambda text: re.sub("[ \t]+", "\u00a0", text).replace('"', "\u201d").encode(),
    "prompts": lambda text: f"\x1b]0;me@pc\x07me@pc:~$ sh test.sh\n{text}me@pc:~$ ".encode(),
    "double spaced": lambda text: text.replace("\n", "\n\n").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_the_same(way):
    for path in (each for each in SAMPLES if each.suffix != ".gz"):
        text = path.read_text()
        assert figures(read_paste(SAVED[way](text)).readings) == figures(read(text)), path.name


def test_runs_of_several_tools_keep_their_order():
    texts = [path.read_text() for path in sorted(CAPTURES.iterdir()) if "csv-udp" not in path.name]
    for ordered in (texts, texts[::-1]):
        together = read("".join(f"$ iperf -x\n{text}\n" for text in ordered))

        assert figures(together) == figures(each for text in ordered for each in read(text))


def test_summaries_alone_are_runs_whose_direction_is_unknown():
    summary = "".join(line for line in REVERSE.splitlines(True) if line.endswith(("sender\n", "receiver\n")))

    assert rates(summary * 2) == [("ok", ("forward", 20.4, 20.4, 1))] * 2
    assert not read(summary)[0].direction_known


def test_some_of_the_streams_do_not_pass_for_the_total():
    whole = capture("iperf3-3.12-parallel.txt")

    assert rates(whole[: whole.index("receiver") + 9]) == [("failed",)]


def test_udp_before_3_2_has_the_senders_rate_and_the_receivers_loss():
    (run,) = read(
        "Connecting to host a, port 5201\n- - - - - - - - - - - - -\n"
        "[ ID] Interval           Transfer     Bandwidth       Jitter    Lost/Total Datagrams\n"
        "[  4]   0.00-10.00  sec   119 MBytes   100 Mbits/sec  0.250 ms  300/1000 (30%)\n[  4] Sent 1000 datagrams\n"
    )
    (each,) = run.measurements

    assert (run.outcome, each.receiver_bps, each.sender_bps, each.loss_percent) == ("ok", None, 100e6, 30)


def test_a_json_stream_reads_as_its_document_and_only_once():
    text = capture("iperf3-3.12-download.json")
    document = json.loads(text)
    events = [("start", document["start"]), ("interval", document["intervals"][0]), ("end", document["end"])]
    lines = [json.dumps({"event": name, "data": data}) + "\n" for name, data in events]

    assert figures(read("".join(lines) + text)) == figures(read(text))
    assert [each.outcome for each in read("".join(lines[:2] + lines))] == ["failed", "ok"]


def test_an_error_beside_its_json_is_not_a_second_run():
    assert rates(capture("iperf3-3.12-refused.json") + "iperf3: error - unable to connect to server\n") == [
        ("failed",)
    ]


def test_an_iperf2_server_log_is_split_into_its_tests():
    log = "Server listening on TCP port 5001\n" + "".join(
        f"[  {n}] local 10.0.0.1 port 5001 connected with 10.0.0.2 port 4000{n}\n"
        f"[  {n}]  0.0-10.0 sec   112 MBytes  9{n}.0 Mbits/sec\n"
        for n in (4, 5)
    )
    client = (
        "Client connecting to 10.0.0.1, TCP port 5001\n"
        "[  3] local 10.0.0.2 port 40005 connected with 10.0.0.1 port 5001\n"
        "[  3]  0.0-10.0 sec   112 MBytes  96.0 Mbits/sec\n"
    )

    assert [run[1] for run in rates(log + client)] == [
        ("forward", 94, None, 1),
        ("forward", 95, None, 1),
        ("forward", None, 96, 1),
    ]


def test_iperf2s_csv_with_a_heading():
    (run,) = read(
        "time,srcaddress,srcport,dstaddr,dstport,transferid,istart,iend,bytes,speed,writecnt,writeerr,tcpretry\n"
        "+0100:20260101100010.5,10.0.0.2,40000,10.0.0.1,5001,1,0.0,10.0,125000000,100000000,954,0,7\n"
    )

    assert (run.protocol, run.measurements[0].sender_bps, run.measurements[0].retransmits) == (
        "tcp",
        100e6,
        7,
    )


@pytest.mark.parametrize("separator", [", ", ";", "\t"])
def test_csv_with_other_separators(separator):
    text = capture("iperf2-2.1.8-csv.txt")

    assert rates(text.replace(",", separator)) == rates(text)


def test_csv_rows_are_streams_or_runs_by_their_times():
    row = "{},10.0.0.1,5001,10.0.0.2,4000{n},{n},0.0-10.0,125000000,100000000\n"

    def at(*times):
        return rates("".join(row.format(time, n=n) for n, time in enumerate(times)))

    assert at("20260101100010", "20260101100011") == [("ok", ("forward", 200, None, 2))]
    assert at("20260101100010", "20260101100025") == [("ok", ("forward", 100, None, 1))] * 2
    assert at("19700101000000", "19700101000000") == [("failed",)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "4 packets transmitted, 3 packets received, 25.0% packet loss\nround-trip min/avg/max/std-dev = 1.0/2.0/5.0/1.1 ms",
            "ascii",
        ),
        (
            "--- statistiques ping a ---\n4 paquets transmis, 3 reçus, 25% packet loss\nrtt min/moy/max/mdev = 1,0/2,0/5,0/1,1 ms",
            "utf-8",
        ),
        (
            "Paquets : envoyés = 4, reçus = 3, perdus = 1 (perte 25%),\nMinimum = 1ms, Maximum = 5ms, Moyenne = 2ms",
            "cp850",
        ),
        (
            "Пакетов: отправлено = 4, получено = 3, потеряно = 1\n(25% потерь)\nМин = 1мсек, Макс = 5 мсек, Среднее = 2 мсек",
            "cp866",
        ),
        ("数据包: 已发送 = 4，已接收 = 3，丢失 = 1 (25% 丢失)，\n最短 = 1ms，最长 = 5ms，平均 = 2ms", "gbk"),
        (
            "パケット数: 送信 = 4、受信 = 3、損失 = 1 (25% の損失)、\n最小 = 1ms、最大 = 5ms、平均 = 2ms",
            "cp932",
        ),
    ],
)
def test_ping_in_other_dialects_and_languages(text, encoding):
    for data in (text.encode(encoding), text.encode()):
        (run,) = read_paste(data).readings

        assert (run.outcome, run.measurements[0].loss_percent, run.measurements[0].rtt_avg_ms) == (
            "ok",
            25,
            2,
        )


def test_windows_counting_unreachable_as_a_reply_is_no_success():
    assert rates("Packets: Sent = 4, Received = 4, Lost = 0 (0% loss),\n") == [("failed",)]


def test_ping_without_its_summary_is_partial():
    (run,) = read(capture("ping-iputils-ipv6.txt").partition("---")[0])

    assert (run.outcome, run.ip_version, run.measurements[0].loss_percent) == ("partial", 6, None)
    assert run.measurements[0].rtt_avg_ms == pytest.approx(0.155 / 3)


def test_openssl_counts_thousands_of_bytes():
    runs = read(capture("openssl-3.0.19.txt") + capture("openssl-3.0.19-multi.txt"))

    assert [each.cipher_speeds_bps for each in runs] == [
        {"AES-128-GCM": {1408: 8 * 942914840}},
        {"ChaCha20-Poly1305": {1408: 8 * 2751531900}},
    ]


def test_flents_streams_are_added_up_by_direction():
    (run,) = read(flent())

    assert rates(flent()) == [("ok", ("forward", 90, None, 2), ("reverse", 9, None, 1))]
    assert (run.measurements[0].retransmits, run.measurements[0].rtt_avg_ms) == (5, 12.5)
    assert "attic" not in run.text


def test_flents_streams_that_took_turns_are_not_added_up():
    assert rates(flent(second_start_s=30)) == [("failed",)]


def test_wg_bench_names_its_router():
    paste = read_paste(f"{json.dumps(BOARD)}\n{REVERSE.replace('127.0.0.1', '169.254.200.2')}".encode())

    assert (str(paste.model), str(paste.firmware)) == ("TP-Link TL-WR841N/ND v9", "OpenWrt 24.10.0")
    assert paste.is_wg_bench
    assert not read_paste(f"{json.dumps(BOARD)}\n{REVERSE}".encode()).is_wg_bench


def test_a_release_file_names_the_firmware_only():
    release = "DISTRIB_ID='OpenWrt'\nDISTRIB_RELEASE='23.05.5'\nDISTRIB_TARGET='ath79/generic'\n"
    paste = read_paste((REVERSE + release).encode())

    assert (paste.model, str(paste.firmware)) == (None, "OpenWrt 23.05.5")
    assert read_paste(b"DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE=24.04\n").firmware is None


def test_two_routers_in_one_paste_name_none():
    assert read_paste((json.dumps(BOARD) + json.dumps(BOARD | {"model": "Other One"})).encode()).model is None


@pytest.mark.parametrize(
    "text", ["", "model,Mbit/s\nWR841N,92.9\n", '{"results": []}', "I got 94 Mbits/sec, 5% loss"]
)
def test_other_text_has_no_runs(text):
    assert read(text) == []


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b" " * (limits.UPLOAD_BYTES + 1), "larger than 8 MiB"),
        (lambda: gzip.compress(bytes(2**20)) * 1000, "unpacks to more than 32 MiB"),
        (lambda: gzip.compress(REVERSE.encode())[:-20], "damaged or cut off"),
        (lambda: gzip.compress(gzip.compress(b"a")), "twice"),
        (lambda: b'{"start": {"a": ' + b"[" * 40 + b"]" * 40 + b"}}", "nested more than 32"),
        (lambda: b'{"start": {"a": ' + b"[" * 100_000, "nested more than 32"),
        (lambda: b"Connecting to host a, port 1\n" * (limits.RESULTS + 1), "more than 2000 runs"),
        (lambda: b"%\n" * (limits.LINES + 1), "longer than 100,000 lines"),
        (lambda: b'{"start": {' * (limits.RESULTS + 1), "more than 2000 runs"),
    ],
)
def test_limits(make, cause):
    with pytest.raises(UserError, match=cause):
        read_paste(make())


def test_json_may_be_nested_up_to_the_limit():
    assert limits.load_json("[" * limits.NESTING + "]" * limits.NESTING)
    for text in ("[" * 33 + "]" * 33, "[" * 100_000, "{", "1" * 5000):
        with pytest.raises(UserError, match="The JSON"):
            limits.load_json(text)
