"""A change of the lab's key on real SSH servers."""

import pytest

from backend.inventory.models import Device, Errand
from backend.inventory.services import keys
from backend.jobs.leases import claim_next
from tests.support.records import make_user
from workers.tasks.dispatch import attempt_for

pytestmark = pytest.mark.slow
FILE = "/run/home/.ssh/authorized_keys"
OTHER = "# kept as it is\n"


def run_errands():
    keys.advance_rotation()
    while claim := claim_next():
        attempt_for(claim).run()


def test_every_host_ends_with_the_new_key_alone_and_a_full_disk_harms_nothing(hosts, testbed):
    for host in hosts.all:
        host.run(f"printf '{OTHER}' >>{FILE}")
    hosts.server.run("chown -R bench /run/home")
    hosts.router.run(f"""
        cp {FILE} /run/keys && mount -t tmpfs -o size=8k,mode=700 tmpfs /run/home/.ssh
        cp /run/keys {FILE} && echo >/run/home/.ssh/filler
    """)
    old, before = keys.lab_public_key(), hosts.router.run(f"cat {FILE}")
    operator = make_user(is_operator=True)

    keys.begin_rotation(operator)
    for _ in range(2):
        run_errands()
    [failed] = Errand.objects.filter(state="failed")
    assert (failed.device, keys.lab_public_key()) == (testbed.router, old)
    assert "could not be changed" in failed.message
    assert hosts.router.run(f"cat {FILE}; ls /run/home/.ssh") == f"{before}authorized_keys\nfiller\n"

    hosts.router.run("rm /run/home/.ssh/filler")
    keys.retry_rotation(operator)
    for _ in range(3):
        run_errands()
    assert keys.lab_public_key() != old
    assert {host.run(f"cat {FILE}") for host in hosts.all} == {f"{OTHER}{keys.lab_public_key()}\n"}
    assert hosts.server.run(f"stat -c %U {FILE}") == "bench\n"
    assert not keys.outdated_devices().exists()


def test_a_key_that_a_reboot_would_take_back_does_not_count(hosts, testbed):
    hosts.router.run(
        f"mkdir -m 700 /tmp/root && mv {FILE} /tmp/root && ln -s /tmp/root/authorized_keys {FILE}"
    )
    Device.objects.exclude(pk=testbed.router_id).update(state="retired")
    old = keys.lab_public_key()
    keys.begin_rotation(make_user(is_operator=True))
    for _ in range(2):
        run_errands()
    hosts.router.run("rm -r /tmp/root")
    message = Errand.objects.get().message
    assert "in RAM" in message
    assert keys.next_key().public_key in message
    assert keys.lab_public_key() == old


def test_a_jump_host_gets_the_key_too(hosts, testbed):
    hosts.server.run("chown -R plain /run/home")
    jump = {
        "jump_address": hosts.server.address,
        "jump_user": "plain",
        "jump_host_key": hosts.server.host_key,
    }
    hosts.router.run("nft insert rule inet fw4 input tcp dport 22 accept")
    Device.objects.filter(pk=testbed.router_id).update(address="198.18.2.1", **jump)
    Device.objects.exclude(pk=testbed.router_id).update(state="retired")
    keys.begin_rotation(make_user(is_operator=True))
    for _ in range(3):
        run_errands()
    hosts.router.run("nft flush ruleset")
    hosts.load_firewall()
    assert list(Errand.objects.values_list("state", "message")) == [("finished", "")] * 2
    assert {host.run(f"cat {FILE}") for host in (hosts.router, hosts.server)} == {
        f"{keys.lab_public_key()}\n"
    }
