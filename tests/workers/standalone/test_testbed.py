import os
import pty
import subprocess
import sys

import pytest
from click.testing import CliRunner

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access, fingerprint
from backend.bench.devices.wiring import possible_wirings
from backend.common.installation.paths import ROOT
from tests.support.engine import public_key, ssh_key
from tests.support.hosts import running_hosts
from workers.cli.main import main
from workers.standalone.files import load_testbed
from workers.standalone.testbed import testbed_text as text_of_testbed

ENVIRONMENT = {"PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"], "HOME": "/nonexistent"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    ssh_key().write_private_key(tmp_path / "key")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def hosts(folder):
    with running_hosts(folder, public_key(), 50_000_000) as hosts:
        yield hosts


def write(*arguments, trust=()):
    trusted = [f"--trust={fingerprint(host.host_key)}" for host in trust]
    return CliRunner().invoke(main, ["testbed", "--key-file=key", *trusted, *arguments])


def in_terminal(*arguments, typed=""):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    command = [sys.executable, "-m", "workers.cli", *arguments]
    try:
        return subprocess.run(
            command, env=ENVIRONMENT, stdin=theirs, capture_output=True, text=True, timeout=120
        )
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.slow
def test_measure_takes_the_file_as_it_is(folder, hosts):
    hosts.add_target(public_key())
    before = hosts.state()
    named = [
        f"--{host.name}={'bench@' if host is hosts.server else ''}{host.address}:22" for host in hosts.all
    ]

    written = write(*named, trust=hosts.all)

    assert written.exit_code == 0, written.output
    assert hosts.state() == before
    testbed, _ = load_testbed(folder / "testbed.yaml")
    assert (testbed.cables, testbed.link_speed_bps) == (hosts.testbed.cables, None)  # a veth has no speed
    (folder / "short.yaml").write_text(
        "{tunnels: none, traffic: ping, repeats: 1, duration_s: 1, warmup_s: 0}"
    )
    measured = in_terminal("measure", "short.yaml", "--testbed", "testbed.yaml")
    assert measured.returncode == 0, measured.stderr


@pytest.mark.slow
def test_a_router_alone_needs_its_key_vouched_for_and_is_told_what_it_lacks(folder, hosts):
    hosts.router.hide("ping")
    refused = write("--router", hosts.router.address)
    assert f"--trust {fingerprint(hosts.router.host_key)}" in refused.output
    assert not (folder / "testbed.yaml").exists()

    written = write("--router", hosts.router.address, trust=[hosts.router])

    assert "The router lacks ping" in written.output
    assert "measure loopback" in written.output
    assert list(load_testbed(folder / "testbed.yaml")[0].places) == ["router"]


@pytest.mark.slow
def test_two_shared_subnets_are_asked_about(folder, hosts):
    hosts.join(hosts.router, "eth7", "198.18.7.1", hosts.server, "eth7", "198.18.7.2")
    named = ["--router", hosts.router.address, "--server", f"bench@{hosts.server.address}"]
    assert "with --subnet" in write(*named, trust=hosts.all).output
    (folder / "testbed.yaml").write_text("old")

    # The last two decline whichever packages this machine lacks.
    asked = in_terminal("testbed", "--key-file=key", *named, typed="y\ny\ny\n2\nn\nn\n")

    assert asked.returncode == 0, asked.stderr
    assert str(load_testbed(folder / "testbed.yaml")[0].server.test_address) == "198.18.7.2"


def test_the_file_states_the_slower_port_and_a_devices_words_stay_comments(folder):
    def facts(address, speed_bps):
        port = {"name": "eth0", "up": True, "speed_bps": speed_bps, "addresses": [address]}
        return Facts(
            model={"name": "Box\nname: other"}, firmware={"distribution": "Linux"}, interfaces=[port]
        )

    found = {"router": facts("198.18.2.1/24", 10**9), "server": facts("198.18.2.2/24", 10**8)}
    logins = {place: Access(address=place, host_key=public_key()) for place in found}
    text = text_of_testbed(logins, found, possible_wirings(found)[0], folder / "key")
    (folder / "testbed.yaml").write_text(text)
    testbed, _ = load_testbed(folder / "testbed.yaml")
    assert (testbed.link_speed_bps, testbed.name) == (10**8, "testbed")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Missing option '--router'"),
        (["--router=127.0.0.1:1", "-o", "key"], "exists already"),
        (["--router=127.0.0.1:1", "-o", "no/such.yaml"], "a folder that exists"),
        (["--router=127.0.0.1:99999"], "port"),
        (["--router=::1"], "[brackets]"),
        (["--router=127.0.0.1:1", "--client=127.0.0.1:2"], "needs a --server"),
        (["--router=127.0.0.1:1", "--server=127.0.0.1:1"], "are one host"),
        (["--router=127.0.0.1:1", "--subnet=lan"], "not an IPv4 subnet"),
        (["--router=127.0.0.1:1"], "Cannot reach the router"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(folder, arguments, message):
    key = (folder / "key").read_bytes()
    refused = write(*arguments)
    assert (bool(refused.exit_code), message in refused.output) == (True, True), refused.output
    assert [each.read_bytes() for each in folder.iterdir()] == [key]
