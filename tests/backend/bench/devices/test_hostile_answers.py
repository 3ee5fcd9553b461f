"""The readers of devices' answers, given long and senseless ones.

A pattern that backtracks takes minutes on these, and the worker renews no lease meanwhile.
"""

import gzip
import tarfile

import pytest

from backend.bench.devices.identification import identify
from backend.bench.devices.offloads import read_offloads
from backend.bench.errors import UserError
from backend.bench.messages import harmless
from backend.bench.openwrt.sysupgrade import read_backup, read_packages
from backend.bench.readers import kernel
from backend.bench.readers.iperf import iperf2, iperf3
from backend.bench.readers.openssl import read_cipher_speed_bps
from backend.bench.readers.ping import read_ping
from backend.bench.uploads.redaction import redact

SECTIONS = ("addresses", "routes", "links", "cpuinfo", "feeds", "tmp_free", "os_release", "board")


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["\n", " ", "a", "1", "["])
def test_readers_find_nothing_in_one_character_repeated(unit):
    text = f"a\n{unit * 2**18}!"
    facts = identify("".join(f"\n@@tunnelbench {name}\n{text}" for name in SECTIONS))
    assert (facts.interfaces, facts.tmp_free_bytes) == ([], None)
    assert kernel.read_counters(text) == read_offloads(text) == {}
    assert (
        kernel.read_segments(text, sending=True) is read_packages(text) is read_cipher_speed_bps(text) is None
    )
    readings = [iperf3.read_iperf3(text), iperf2.read_iperf2(text, text, 0, 1), read_ping(text)]
    assert {each.outcome for each in readings} == {"failed"}
    assert iperf2.read_caller_address(text) is None
    assert redact(text, {}) == text


def test_text_loses_its_controls_and_is_shortened_once():
    assert harmless("a\x1b[2J\0\ud800\r\n\tb") == "a\ufffd[2J\ufffd\ufffd\n\tb"
    assert harmless(harmless("x" * 10**6)) == harmless("x" * 10**6)


@pytest.mark.parametrize("size", ["-512", "9999999"])
def test_a_backup_with_false_sizes_is_refused(size):
    member = tarfile.TarInfo("etc/file")
    member.pax_headers = {"GNU.sparse.realsize": size}
    with pytest.raises(UserError, match="not a whole"):
        read_backup(gzip.compress(member.tobuf() * 3 + bytes(1024)))
