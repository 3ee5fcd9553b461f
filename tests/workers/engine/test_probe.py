"""The inspection's script under the virtual router's own BusyBox."""

import pytest

from tests.support.lab import running_lab
from workers.engine.probe import inspect
from workers.engine.ssh.connection import Connection

pytestmark = pytest.mark.lab
LITTER = """
    folder=/tmp/tunnelbench-$(readlink /proc/self/ns/net | tr -cd 0-9)
    mkdir $folder; cd $folder
    ip rule add from 198.19.4.5 lookup 100
    trap '' HUP
    iperf3 -s -1 -D
    until netstat -ltn | grep -q :5201; do sleep 1; done
    iperf3 -c 127.0.0.1 -t 300 -b 100K </dev/null >/dev/null 2>&1 &
    rmdir $folder
"""


async def test_a_stock_router_is_clean_and_its_litter_is_found(tmp_path):
    with running_lab(tmp_path) as (lab, key):
        router = lab.testbed.router
        seen = await inspect(router, key)
        assert (seen.leftovers, seen.iperf_clients, seen.holder, seen.busy_percent) == ([], [], "", None)
        async with Connection(router, key) as connection:
            await connection.run(LITTER, 60)
        as_hardware = seen.facts.model_copy(update={"virtual": False})
        seen = await inspect(router, key, as_hardware)
    assert [each.split()[0] for each in seen.leftovers] == ["route", "process"]
    assert ["-c 127.0.0.1" in each for each in seen.iperf_clients] == [True]
    assert 0 <= seen.busy_percent <= 100
