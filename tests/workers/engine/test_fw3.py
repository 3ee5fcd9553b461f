"""The engine beside the lab's stand-in for firewall3, on legacy iptables."""

import asyncio

import pytest

from backend.common.installation.paths import FIXTURES
from tests.support.engine import Recorder, eventually, measure, short_plan

pytestmark = pytest.mark.slow


@pytest.fixture
def router(hosts):
    hosts.router.run(f"""
        nft flush ruleset
        for name in $(cut -d ' ' -f 3- {FIXTURES}/lab/router-fw3.programs); do
            ln -sf xtables-legacy-multi /usr/sbin/$name
        done
        cp -r {FIXTURES}/lab/router-fw3/etc/lab /etc && install {FIXTURES}/lab/router-fw3/sbin/fw3 /usr/sbin
        fw3 start && touch -d 2020-01-01 /var/run/fw3.state
    """)
    return hosts.router


@pytest.mark.parametrize("action", ["reload", "restart"])
async def test_a_reload_spoils_the_trial_and_no_rule_stays(hosts, router, action):
    before, recorder = router.run("iptables -S"), Recorder()
    run = asyncio.create_task(measure(short_plan(duration_s=3), hosts.testbed, recorder))
    await eventually(lambda: "Sending for" in recorder.text)

    router.run(f"fw3 {action}")
    (result,) = await run

    assert (result.status, "firewall was reloaded" in result.message) == ("failed", True)
    assert (router.run("iptables -S"), recorder.dirty) == (before, {})


async def test_a_lock_that_fw3_holds_is_waited_for(hosts, router):
    before = router.run("iptables -S")
    # Each command finds the lock taken when it is first tried.
    router.run("""
        rm /usr/sbin/iptables
        cat >/usr/sbin/iptables <<'END'
#!/bin/sh
[ "$1" = -w ] || grep -qsxF -e "$*" /run/tried || { echo "$*" >>/run/tried; exit 4; }
exec xtables-legacy-multi iptables "$@"
END
        chmod +x /usr/sbin/iptables
    """)

    (result,) = await measure(short_plan(), hosts.testbed)

    assert (result.status, result.conditions.firewall) == ("ok", "iptables")
    assert router.run("iptables -w -S") == before
