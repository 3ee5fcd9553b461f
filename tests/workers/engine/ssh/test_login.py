"""Host keys of several types, installing the key, and the way in from a router's LAN side."""

import asyncssh
import pytest

from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from tests.support import boxed
from tests.support.boxed import KEYS_FILE, PASSWORD, unbox
from tests.support.engine import Recorder, eventually, public_key, ssh_key
from workers.engine import reboot
from workers.engine.errors import HostKeyChanged, KeyRefused, Unreachable
from workers.engine.lease import Holder
from workers.engine.ssh.connection import Connection
from workers.engine.ssh.keys import install_key, welcome, with_all_host_keys

LINE = " ".join([*public_key().split()[:2], "tunnelbench\n"])


async def hostname(access):
    async with Connection(access, ssh_key()) as connection:
        return (await connection.run("hostname", 30)).text


async def test_a_build_may_lose_gain_or_renew_one_type_of_host_key(hosts):
    router = hosts.router
    unbox(router, password=None)
    confirmed = Access(**router.login())
    pinned = await with_all_host_keys(confirmed, ssh_key())
    assert pinned.host_keys == (router.host_key, boxed.host_key(router, "rsa"))

    boxed.serve(router, "rsa")
    assert await hostname(pinned) == "secret-router"
    assert await with_all_host_keys(pinned, ssh_key()) == pinned
    with pytest.raises(HostKeyChanged):
        await hostname(confirmed)

    renewed = boxed.new_host_key(router, "ed25519")
    boxed.serve(router, "ed25519", "rsa")
    pinned = await with_all_host_keys(pinned, ssh_key())
    assert pinned.host_keys == (router.host_key, renewed, boxed.host_key(router, "rsa"))

    # This Dropbear still offers rsa-sha2-256, and would hang up if that were chosen.
    boxed.serve(router, "ed25519")
    assert await hostname(pinned) == "secret-router"

    for kind in ("ed25519", "rsa"):
        boxed.new_host_key(router, kind)
    boxed.serve(router, "ed25519", "rsa")
    with pytest.raises(HostKeyChanged):
        await hostname(pinned)


async def test_a_key_is_not_learned_from_a_scan_alone_or_from_a_file_alone(hosts):
    unbox(hosts.router, password=None)
    boxed.new_host_key(hosts.router, "rsa")
    boxed.new_host_key(hosts.router, "ecdsa")

    pinned = await with_all_host_keys(Access(**hosts.router.login()), ssh_key())

    assert pinned.host_keys == (hosts.router.host_key,)


async def test_learned_keys_are_void_beside_another_confirmed_key(hosts):
    unbox(hosts.router, password=None)
    pinned = await with_all_host_keys(Access(**hosts.router.login()), ssh_key())

    with pytest.raises(HostKeyChanged):
        await hostname(pinned.model_copy(update={"host_key": hosts.client.host_key}))


@pytest.mark.parametrize(
    ("place", "server", "user"), [("router", "dropbear", "root"), ("server", "openssh", "bench")]
)
async def test_the_key_is_installed_once_with_the_right_password(hosts, place, server, user):
    host = getattr(hosts, place)
    unbox(host, server, user=user)
    access = Access(**host.login(user))
    with pytest.raises(KeyRefused, match="refused the key"):
        await welcome(access, ssh_key())
    with pytest.raises(KeyRefused, match="refused the password"):
        await install_key(access, ssh_key(), Recorder(), "wrong")

    for _ in range(2):
        await install_key(access, ssh_key(), Recorder(), PASSWORD)

    assert await welcome(access, ssh_key()) == (False, True)
    assert host.run(f"cat {KEYS_FILE}; stat -c '%a %U' {KEYS_FILE}") == f"{LINE}600 {user}\n"
    assert len((await with_all_host_keys(access, ssh_key())).host_keys) == 2


async def test_no_password_goes_to_a_server_with_another_host_key(hosts):
    unbox(hosts.router)
    access = Access(**hosts.router.login() | {"host_key": hosts.client.host_key})

    with pytest.raises(HostKeyChanged):
        await install_key(access, ssh_key(), Recorder(), PASSWORD)


async def test_an_openwrt_without_a_password_is_seen_to_lack_the_key_and_keeps_its_other_keys(hosts):
    unbox(hosts.router, password=None)
    owners = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode().strip()
    hosts.router.run(f"touch /etc/openwrt_release; printf %s '{owners}' >/etc/dropbear/authorized_keys")
    access = Access(**hosts.router.login())
    assert await welcome(access, ssh_key()) == (True, False)

    await install_key(access, ssh_key(), Recorder(), None)

    assert await welcome(access, ssh_key()) == (True, True)
    assert hosts.router.run("cat /etc/dropbear/authorized_keys; ls -A /run/home") == f"{owners}\n{LINE}"


async def test_a_file_that_the_server_ignores_is_named(hosts):
    unbox(hosts.router)
    hosts.router.run("mkdir -m 777 /run/home/.ssh")

    with pytest.raises(UserError, match=r"authorized_keys on router, but is still refused"):
        await install_key(Access(**hosts.router.login()), ssh_key(), Recorder(), PASSWORD)


@pytest.mark.parametrize("namespace", [None, "wan"])
async def test_ssh_to_the_wan_port_names_the_firewall(hosts, namespace):
    hosts.server.run("ip netns attach wan 1")
    jump = hosts.server.login("bench") | {"namespace": namespace}
    del jump["name"]

    with pytest.raises(
        Unreachable, match=r"firewall rejects SSH on the WAN port: give the router's LAN address"
    ):
        await hostname(Access(address="198.18.2.1", host_key=hosts.router.host_key, jump=jump))


@pytest.mark.parametrize("program", ["bash", "nc"])
async def test_the_lan_side_is_reached_from_a_namespace_and_nothing_stays_there(hosts, program):
    boxed.reach_lan_from_namespace(hosts)
    if program == "nc":
        hosts.server.run("ln -s $(command -v busybox) /usr/sbin/nc")
        hosts.server.hide("bash")
    jump = {"address": hosts.server.address, "user": "bench", "host_key": hosts.server.host_key}
    router = {"address": "198.18.1.1", "host_key": hosts.router.host_key}
    blob = bytes(range(256)) * 8192

    async with Connection(Access(**router, jump=jump | {"namespace": "client"}), ssh_key()) as connection:
        assert await connection.pipe("cat >/tmp/blob; cat /tmp/blob", 60, [blob], max_bytes=2**22) == blob

    await eventually(lambda: not hosts.server.run("ip netns pids client"))
    with pytest.raises(Unreachable, match=r"from the namespace .*absent"):
        await hostname(Access(**router, jump=jump | {"namespace": "absent"}))
    with pytest.raises(reboot.OutOfSight, match="ip netns add absent"):
        await reboot.look(Access(**router, jump=jump | {"namespace": "absent"}), ssh_key(), Holder())
