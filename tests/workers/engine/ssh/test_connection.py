import asyncssh
import pytest

from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from tests.support.engine import Recorder, measure, short_plan, ssh_key
from workers.engine import shell
from workers.engine.probe import probe_access
from workers.engine.ssh.connection import Connection
from workers.engine.ssh.login import scan_host_key


async def run(access, script="id -u", key=None, timeout_s=30):
    async with Connection(Access(**access), key or ssh_key()) as connection:
        return await connection.run(script, timeout_s)


def new_host_key(kind):
    return asyncssh.generate_private_key(kind).export_public_key().decode()


async def test_a_user_with_sudo_works_as_root(hosts):
    assert (await run(hosts.server.login("bench"))).text == "0"


async def test_a_user_without_sudo_is_told_what_to_add(hosts):
    with pytest.raises(UserError, match=r"plain ALL=\(ALL\) NOPASSWD: ALL"):
        await run(hosts.server.login("plain"))


async def test_a_namespace_is_entered_or_named_as_missing(hosts):
    hosts.server.run("ip netns add inner")

    links = await run(hosts.server.login("bench") | {"namespace": "inner"}, "ls /sys/class/net")

    assert "eth0" not in links.text
    with pytest.raises(UserError, match="ip netns add absent"):
        await run(hosts.server.login("bench") | {"namespace": "absent"})


async def test_a_device_behind_a_jump_host_is_pinned_hop_by_hop(hosts):
    jump = {"address": hosts.client.address}
    access = {"address": "198.18.1.1", "jump": jump}

    assert await scan_host_key(Access(**access), ssh_key()) == ("jump", hosts.client.host_key)
    jump["host_key"] = hosts.client.host_key
    assert await scan_host_key(Access(**access), ssh_key()) == ("device", hosts.router.host_key)
    facts = await probe_access(Access(**access, host_key=hosts.router.host_key), ssh_key(), Recorder())
    assert facts.hostname == "secret-router"


@pytest.mark.parametrize("kind", ["ssh-ed25519", "ssh-rsa"])
@pytest.mark.parametrize("place", ["router", "server"])
async def test_a_changed_host_key_stops_the_run_before_any_change(hosts, place, kind):
    testbed, recorder = hosts.testbed.model_dump(), Recorder()
    testbed[place]["host_key"] = new_host_key(kind)

    with pytest.raises(UserError, match=f"host key of the {place} .* has changed"):
        await measure(short_plan(), type(hosts.testbed)(**testbed), recorder)

    assert recorder.entries == []


async def test_an_unpinned_device_shows_the_line_to_add(hosts):
    with pytest.raises(UserError) as error:
        await run(hosts.router.login() | {"host_key": None})

    assert f"host_key: {hosts.router.host_key}" in str(error.value)


async def test_a_refused_key_names_the_cure(hosts):
    with pytest.raises(UserError, match=r"refused the key .* /etc/dropbear/authorized_keys .* only RSA"):
        await run(hosts.router.login(), key=asyncssh.generate_private_key("ssh-ed25519"))


async def test_a_closed_port_is_named():
    with pytest.raises(UserError, match=r"127\.0\.0\.1 port 1: the connection was refused"):
        await run({"address": "127.0.0.1", "port": 1, "host_key": new_host_key("ssh-ed25519")})


async def test_output_is_capped_and_waits_end(hosts):
    with pytest.raises(UserError, match="printed more than 2 MiB"):
        await run(hosts.router.login(), "yes")
    with pytest.raises(TimeoutError):
        await run(hosts.router.login(), "sleep 30", timeout_s=1)


async def test_binary_output_and_exit_status_arrive(hosts):
    output = await run(hosts.router.login(), r"printf 'a\377b'; exit 3")

    assert (output.stdout, output.status) == ("a\ufffdb", 3)


async def test_words_reach_the_device_as_they_are(hosts):
    word = 'it\'s $(touch /tmp/ran) `id` "quoted" \\n ; * \n second line'

    output = await run(hosts.router.login(), shell.line(("printf", "%s", word)))

    assert output.stdout == word
    assert hosts.router.run("ls /tmp") == ""


async def test_dropbear_stays_connected_through_many_scripts_that_end_at_once(hosts):
    async with Connection(hosts.testbed.router, ssh_key()) as connection:
        client = await connection.client()
        for _ in range(100):
            assert await connection.pipe("cat /absent", 30, [], max_bytes=100) == b""
        assert not client.is_closed()
