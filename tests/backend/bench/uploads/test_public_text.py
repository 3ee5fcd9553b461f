import json
import re

import pytest

from backend.bench.documents import decode
from backend.bench.readers.paste import read_paste
from backend.bench.uploads.limits import unpacked
from backend.bench.uploads.redaction import public_text
from tests.support.tool_output import SAMPLES, figures

KEY = "A1b2" * 10 + "xyQ="


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_public_text_reads_the_same_and_has_no_address(path):
    text = decode(unpacked(path.read_bytes()))
    public = public_text(text)
    before, after = read_paste(text.encode()), read_paste(public.encode())

    assert figures(after.readings) == figures(before.readings)
    assert (after.model, after.firmware, after.is_wg_bench) == (
        before.model,
        before.firmware,
        before.is_wg_bench,
    )
    assert not re.search(
        r"(?<![\d.-])\d+\.\d+\.\d+\.\d+|db8:|example\.com|Linux (vm|host) |root@|localhost", public
    )
    assert public_text(public) == public


@pytest.mark.parametrize(
    "text",
    [
        "alice@attic:/home/alice$ iperf3 -R -c attic -t 5",
        "\x1b[1;32malice\x1b[0m@\x1b[1mattic\x1b[0m:~# ping -c 3 attic",
        "[alice@attic ~]$ ssh attic",
        "attic:~ alice$ flent rrul -H attic",
        "attic:~# ping attic",
        "attic% iperf --client=attic",
        "PS C:\\Users\\alice> .\\iperf3.exe -c attic",
        "Connecting to host attic, port 5201\nReverse mode, remote host attic is sending",
        "Client connecting to attic, TCP port 5001",
        "PING attic (10.9.8.7) 56(84) bytes of data.\n64 bytes from attic (10.9.8.7): icmp_seq=1",
        "--- attic ping statistics ---\n--- attic ping6 statistics ---\n--- statistiques ping attic ---",
        "PING attic(attic (fd00:9::7)) 56 data bytes",
        "Ping wird ausgeführt für attic [fe80::9:7%12] mit 32 Bytes Daten:",
        "Antwort von 2001:db8:9::7: Zeit=1ms",
        "inet6 ::ffff:10.9.8.7 and [2001:db8:9:0:0:0:0:7]:5201 and 10.9.8.7.5201 and IP:fd00:9::7.",
        "Linux attic 6.1.0 #1 SMP",
        "see attic.example.org or http://attic/x or mail alice@example.org",
        "option hostname 'attic'\nsystem.@system[0].hostname='attic'",
        "link/ether 02:aa:09:08:07:01 02-AA-09-08-07-01 02aa.0908.0701 MAC:02:aa:09:08:07:01",
        f"peer: {KEY}\nPrivateKey = {KEY}\noption key 'alice secret'\npassword=alice",
        f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'A1b2' * 16}\nA1b2\n-----END OPENSSH PRIVATE KEY-----",
        f"-----BEGIN RSA PRIVATE KEY-----\n{'A1b2' * 16}\n",
        "ssh-ed25519 AAAAA1b2C3 alice",
        "      Cookie: attic.1487014141.570141\nSerial\t\t: 0000A1b2\nSerial Number: A1b2",
    ],
)
def test_what_is_private_goes(text):
    assert not re.search(r"(?i)alice|attic|A1b2|9\.8\.7|9:[0:]*7|02.?aa|\[address\]:7", public_text(text))


def test_json_stays_json():
    private = {
        "hostname": "attic",
        "connecting_to": {"host": "attic"},
        "system_info": "CYGWIN_NT-10.0 attic 2.5.1",
        "cookie": "attic",
        "title": 'the "attic"',
        "serial": "attic",
        "server_output_text": "x\nAccepted connection from attic, port 1\nalice@attic\n10.9.8.7\n",
    }
    public = public_text(json.dumps(private))

    assert json.loads(public).keys() == private.keys()
    assert not re.search("attic|alice|10.9", public)


@pytest.mark.parametrize(
    "text",
    [
        '"kernel": "2.6.32.27", "version": "4.3.7.1", "description": "Vendor 4.3.7.1 r1"',
        '"model": "GL.iNet GL-MT2500", "board_name": "glinet,mt2500-emmc", "revision": "r15812+912-46b6ee7ffc"',
        "DISTRIB_RELEASE='3.0.0.4'",
        "Linux [host] 5.15.153.1-microsoft-standard-WSL2 #1 SMP Fri Mar 29 23:14:13 UTC 2024",
        "OpenSSL 3.0.19 and iperf 3.17.1, by sh benchmark.sh",
        "[  2] 0.0000-2.0017 sec  5.13 MBytes  21.5 Mbits/sec  43=2:0:0:0:0:0:0:41",
        "TCP upload::1 at 12:30:45",
    ],
)
def test_versions_and_figures_stay(text):
    assert public_text(text) == text
