import pytest

from tests.support.engine import public_key
from tests.support.hosts import overlay, running_hosts


@pytest.mark.slow
def test_a_host_has_only_a_stand_in_for_reboot(tmp_path):
    with running_hosts(tmp_path, public_key()) as hosts:
        overlay(hosts.router, "/usr", "1m")
        for host in hosts.all:
            # Read before it is run.
            assert "/run/reboots" in host.run('head -c 100 "$(command -v reboot)" | tr -cd "[:print:]"')
            host.run("echo 'touch /run/rebooted' >/run/at-reboot; reboot; test -e /run/rebooted")
            assert host.reboots == 1
