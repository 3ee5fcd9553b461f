"""`testbed` at a real terminal, with hosts that have never seen the key."""

import os
import pty
import select
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from backend.bench.devices.testbeds import fingerprint
from backend.common.installation.paths import ROOT
from tests.support import boxed
from tests.support.boxed import KEYS_FILE, PASSWORD, unbox
from tests.support.engine import public_key, ssh_key
from tests.support.hosts import running_hosts
from tests.support.services import PATIENCE_S
from workers.cli.main import main
from workers.standalone.files import load_testbed

pytestmark = pytest.mark.slow
COMMAND = ("-m", "workers.cli")


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ssh_key().write_private_key(tmp_path / "key")
    with running_hosts(tmp_path, public_key(), 50_000_000) as hosts:
        yield hosts


def converse(home, arguments, *dialogue):
    """Types each answer once its question shows. Returns all that the terminal showed."""
    ours, theirs = pty.openpty()
    environment = {"PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    command = ["setsid", "--ctty", "--wait", sys.executable, *arguments]
    with subprocess.Popen(command, env=environment, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown, answered, left = b"", 0, list(dialogue)
        # Reading fails once the other end is closed.
        with suppress(OSError):
            while select.select([ours], [], [], PATIENCE_S)[0]:
                shown += os.read(ours, 65536)
                if left and left[0][0].encode() in shown[answered:] and shown.endswith(b": "):
                    os.write(ours, f"{left.pop(0)[1]}\n".encode())
                    answered = len(shown)
                # Which packages are offered depends on this machine.
                elif b"Install them on" in shown[answered:] and shown.endswith(b": "):
                    os.write(ours, b"n\n")
                    answered = len(shown)
        os.close(ours)
    assert (process.returncode, left) == (0, []), shown.decode()
    return shown.decode()


def test_from_no_key_and_a_router_that_takes_ssh_only_on_its_lan_to_a_figure(hosts, tmp_path):
    boxed.reach_lan_from_namespace(hosts)
    unbox(hosts.server, "openssh", user="bench")
    unbox(hosts.router)
    computer = f"bench@{hosts.server.address}"
    named = ["--router=198.18.1.1", "--jump=client", f"--server={computer}", f"--client={computer}/client"]

    shown = converse(
        tmp_path,
        [*COMMAND, "testbed", *named],
        ("There is no key in ~/.ssh", ""),
        (fingerprint(hosts.server.host_key), "y"),
        ("Install the key for bench", ""),
        ("Password of bench", PASSWORD),
        (fingerprint(hosts.router.host_key), "y"),
        ("Install the key for root on the router", ""),
        ("Password of root", "s3cret, mistyped"),
        ("refused the password", PASSWORD),
    )

    testbed, key = load_testbed(tmp_path / "testbed.yaml")
    assert "s3cret" not in shown + (tmp_path / "testbed.yaml").read_text()
    assert (tmp_path / ".ssh/id_rsa").stat().st_mode & 0o777 == 0o600
    assert key.export_public_key().split()[1].decode() in hosts.router.run(f"cat {KEYS_FILE}")
    assert testbed.router.host_keys == (hosts.router.host_key, boxed.host_key(hosts.router, "rsa"))
    assert (testbed.router.jump.namespace, len(testbed.router.jump.host_keys)) == ("client", 2)

    boxed.serve(hosts.router, "rsa")
    (tmp_path / "short.yaml").write_text(
        "{tunnels: none, traffic: {kind: tcp, direction: upload}, repeats: 1, duration_s: 1, warmup_s: 0}"
    )
    assert "Mbit/s" in converse(tmp_path, [*COMMAND, "measure", "short.yaml", "--testbed=testbed.yaml"])


def test_a_testbed_file_whose_key_is_refused_gets_the_offer(hosts, tmp_path):
    unbox(hosts.router)
    testbed = hosts.testbed.model_copy(update={"key_file": "key"})
    (tmp_path / "testbed.yaml").write_text(testbed.model_dump_json())
    script = (
        "import pathlib, rich.console; from workers.standalone import files, logins\n"
        "logins.offer_key_where_refused(*files.load_testbed(pathlib.Path('testbed.yaml')), rich.console.Console())"
    )

    converse(tmp_path, ["-c", script], ("Install the key for root on the router", ""), ("Password", PASSWORD))

    assert public_key().split()[1] in hosts.router.run(f"cat {KEYS_FILE}")


def write(hosts, *arguments):
    trusted = [f"--trust={fingerprint(host.host_key)}" for host in hosts.all]
    named = ["--key-file=key", "--force", f"--router={hosts.router.address}"]
    return CliRunner().invoke(main, ["testbed", *named, *trusted, *arguments]).output


def test_without_a_terminal_a_router_with_no_password_is_changed_only_when_asked(hosts):
    unbox(hosts.router, password=None)

    assert "with no password. Set one there with `passwd`. Your key is not there." in write(hosts)
    assert hosts.router.run("ls -A /run/home") == ""

    write(hosts, "--install-key")
    assert public_key().split()[1] in hosts.router.run(f"cat {KEYS_FILE}")


def test_a_wan_port_without_an_address_is_told_of_dhcp(hosts):
    hosts.router.run("ip address flush dev eth1")

    assert "sudo dnsmasq" in write(hosts, f"--server=bench@{hosts.server.address}")
