import pytest

from backend.inventory.errands import start_errand
from backend.jobs.leases import claim_next
from tests.support.celery import register
from workers.tasks.dispatch import attempt_for

pytestmark = pytest.mark.slow


def test_packages_for_a_namespace_are_fetched_by_its_host(hosts, transactional_db):
    hosts.server.run("""
        ip netns add inner
        printf '#!/bin/sh\\nreadlink /proc/self/ns/net >/run/fetched-from\\nexit 100\\n' >/run/host/apt-get
        chmod +x /run/host/apt-get
        mount --bind /run/host/apt-get /usr/bin/apt-get
    """)
    device = register(hosts).server
    device.namespace = "inner"
    device.save()
    errand = start_errand("install", device, request={"packages": ["iperf3"]})

    attempt_for(claim_next()).run()

    errand.refresh_from_db()
    assert "`apt-get update` failed" in errand.message
    assert hosts.server.run("cat /run/fetched-from") == hosts.server.run("readlink /proc/self/ns/net")
