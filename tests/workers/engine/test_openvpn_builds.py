"""Builds of OpenVPN that lack something. A script answers for the router's, as such a build does."""

import pytest

from tests.support.engine import Recorder, measure, short_plan

pytestmark = pytest.mark.slow

SMALL_BUILD = """#!/bin/sh
case $* in
*--fragment*) echo 'Options error: Unrecognized option or missing or extra parameter(s): --fragment' ;;
--version)
    echo 'OpenVPN 2.6.14 mips-openwrt-linux-gnu [SSL (mbed TLS)] [EPOLL] [MH/PKTINFO] [AEAD]'
    echo 'library versions: mbed TLS 3.6.3'
    ;;
esac
"""


async def test_what_a_build_lacks_is_unsupported_before_any_daemon_starts(hosts):
    (hosts.router.folder / "small").write_text(SMALL_BUILD)
    hosts.router.run("rm /usr/sbin/openvpn; install /run/host/small /usr/sbin/openvpn")
    reasons = {
        "built without LZO": {"compression": "lzo"},
        "built without LZ4": {"compression": "lz4"},
        "built without DCO": {"dco": True},
        "built without fragment": {"fragment": 1300},
        "uses mbed TLS 3.6.3, which has no bf-cbc": {"cipher": "bf-cbc"},
    }
    tunnels = [{"tunnel": "openvpn", "options": options} for options in reasons.values()]
    observer = Recorder()

    results = await measure(short_plan(tunnels=tunnels, traffic="ping"), hosts.testbed, observer)

    for reason, result in zip(reasons, results, strict=True):
        assert (result.status, reason in result.message) == ("unsupported", True), result.message
        assert "Replace it with" in result.message
    assert "openvpn.conf" not in observer.text


async def test_a_full_build_passes_the_same_questions(hosts):
    tunnel = {"tunnel": "openvpn", "options": {"compression": "lzo", "fragment": 1300}}

    (result,) = await measure(short_plan(tunnels=[tunnel], traffic="ping"), hosts.testbed)

    assert result.status == "ok", result.message
