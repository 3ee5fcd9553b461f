import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from backend.common.version import VERSION
from tests.support.boxed import new_host_key
from tests.support.engine import eventually, public_key, ssh_key
from tests.support.flashing import FlashableRouter, image_file
from tests.support.hosts import running_hosts
from tests.workers.engine.install.feeds import running_feed
from tests.workers.engine.install.routers import Router
from tests.workers.standalone.test_measure import DEAD_TESTBED, ENVIRONMENT

# A difference that is meant to last needs no time to go away.
IMPATIENT = "from workers.engine import probe; probe.SETTLE_S = 0; from workers.cli.main import main; main()"


def start(folder, *arguments, program=("-m", "workers.cli")):
    return subprocess.Popen(
        [
            sys.executable,
            *program,
            "acceptance",
            "--testbed",
            "testbed.yaml",
            "--duration-s",
            "1",
            *arguments,
        ],
        cwd=folder,
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


class Finished:
    def __init__(self, process):
        self.table, self.errors = process.communicate()
        self.status = process.returncode
        print(self.errors, self.table)
        rows = re.findall(r"^(\S.*?)  +(ok|warning|unsupported|skipped|failed) *(.*)$", self.table, re.M)
        self.outcomes = {check: outcome for check, outcome, _ in rows}
        self.details = {check: detail for check, _, detail in rows}


def write_testbed(folder, hosts, *places):
    whole = hosts.testbed.model_dump(mode="json", exclude_none=True)
    testbed = {place: whole[place] for place in ("router", *places)} | {"key_file": "key"}
    if not places:
        testbed["router"] = hosts.router.login()
    (folder / "testbed.yaml").write_text(yaml.safe_dump(testbed))


@pytest.fixture
def folder(tmp_path):
    ssh_key().write_private_key(tmp_path / "key")
    return tmp_path


@pytest.fixture
def hosts(folder):
    with running_hosts(folder, public_key(), 50_000_000) as hosts:
        yield hosts


@pytest.mark.slow
def test_a_good_router_passes_and_its_table_holds_nothing_private(folder, hosts):
    write_testbed(folder, hosts, "server", "client")
    hosts.router.hide("openvpn")
    before = hosts.state()

    finished = Finished(start(folder, "--tunnels", "vxlan,openvpn"))

    assert finished.outcomes == {
        "Probe of the router": "ok",
        "Probe of the server": "ok",
        "Probe of the client": "ok",
        "Install of the tools": "skipped",
        "Install of the tunnels": "skipped",
        "No tunnel, forwarding": "ok",
        "No tunnel, endpoint": "ok",
        "No tunnel, loopback": "ok",
        "Tunnel vxlan, forwarding": "ok",
        "Tunnel openvpn, forwarding": "unsupported",
        "Router script": "ok",
        "State": "ok",
        "Health": "ok",
        "Flash": "skipped",
    }
    assert finished.status == 0
    assert finished.details["Tunnel vxlan, forwarding"].endswith("Mbit/s, path proven")
    assert "The router lacks openvpn" in finished.details["Tunnel openvpn, forwarding"]
    assert finished.details["Install of the tunnels"] == "--install would install, on the router: openvpn."
    assert finished.details["Router script"] == "Figures with a proven path for none, vxlan."
    assert re.match(rf"tunnelbench {VERSION} acceptance\nModel: .*virtual\nFirmware: Debian", finished.table)
    assert not re.search(r"198\.1[89]\.|secret-|AAAA", finished.table)
    assert hosts.state() == before


@pytest.mark.slow
def test_a_broken_tunnel_and_leftovers_fail_their_own_checks_and_no_others(folder, hosts):
    write_testbed(folder, hosts)
    # Without its token the run loses the device, which ends more than the one case.
    hosts.router.run("""
        cp $(command -v ip) /run/ip
        cat >/run/careless-ip <<'END'
#!/bin/sh
case "$*" in
*'type vxlan'*) rm -f token; echo 'No route to 198.18.77.1 from secret-router' >&2; exit 1 ;;
'netns add'*) touch /tmp/forgotten; echo 1 >/etc/forgotten; echo 77 >/proc/sys/net/ipv4/ip_default_ttl ;;
esac
exec /run/ip "$@"
END
        chmod +x /run/careless-ip
        mount --bind /run/careless-ip $(readlink -f $(command -v ip))
    """)

    finished = Finished(start(folder, "--tunnels", "vxlan,openvpn", program=("-c", IMPATIENT)))

    assert finished.status == 1
    assert {check: outcome for check, outcome in finished.outcomes.items() if outcome != "skipped"} == {
        "Probe of the router": "ok",
        "No tunnel, loopback": "ok",
        "Tunnel vxlan, loopback": "failed",
        "Clean-up": "failed",
        "Tunnel openvpn, loopback": "ok",
        "Router script": "failed",
        "State": "failed",
        "Health": "ok",
    }
    assert "No route to [address] from [name]" in finished.details["Router script"]
    for leftover in ("sysctl net/ipv4/ip_default_ttl", "file /tmp/forgotten", "config /etc/forgotten"):
        assert leftover in finished.details["State"]
    assert "+ sysctl net/ipv4/ip_default_ttl=77" in finished.errors


@pytest.mark.slow
async def test_ctrl_c_in_the_router_script_cleans_up_and_prints_the_table_so_far(folder, hosts):
    write_testbed(folder, hosts)
    router = hosts.router
    before = router.state()

    with start(folder, "--tunnels", "vxlan", "--duration-s", "2") as process:
        # From its first figure on, the script would keep its results.
        await eventually(lambda: router.run("grep -ls sum_received /tmp/tunnelbench-results.* || true"))
        process.send_signal(signal.SIGINT)
        finished = Finished(process)

    assert finished.status == 1
    assert finished.outcomes["Tunnel vxlan, loopback"] == "ok"
    assert finished.details["All others"] == "Stopped before the end."
    assert (router.state(), router.run("ip netns")) == (before, "")


@pytest.mark.slow
def test_a_bare_router_fails_until_it_may_install(folder, hosts):
    write_testbed(folder, hosts)
    with running_feed() as feed:
        iperf3 = Path(shutil.which("iperf3")).read_bytes()
        feed.add("iperf3", files={"usr/bin/iperf3": iperf3, "etc/iperf3.conf": b"new"})
        router = Router(hosts, "opkg", feed)
        router.host.run("rm /usr/bin/iperf /usr/bin/iperf3")
        written = router.written()

        bare = Finished(start(folder, "--tunnels", "none"))
        assert (router.written(), feed.requests) == (written, [])
        equipped = Finished(start(folder, "--tunnels", "none", "--install"))

    assert (bare.status, bare.outcomes["No tunnel, loopback"]) == (1, "failed")
    assert bare.details["Install of the tools"].startswith("--install would install, on the router: iperf3")
    assert (equipped.status, equipped.outcomes["State"], router.installed()) == (0, "ok", {"iperf3"})
    assert equipped.outcomes["No tunnel, loopback"] == "ok"


@pytest.mark.slow
def test_it_flashes_when_given_an_image_and_saves_the_settings_first(folder, hosts):
    write_testbed(folder, hosts)
    router = FlashableRouter(hosts)
    # The file pins only Ed25519, which the new build lacks.
    new_host_key(hosts.router, "rsa")
    router.reboot()
    router.at_boot("rm /etc/dropbear/host_key")
    image = image_file(folder, "r2-new")
    described = ["--image-revision", image.revision, "--image-target", image.target]

    finished = Finished(start(folder, "--tunnels", "none", "--flash", str(image.path), *described))

    assert (finished.outcomes["Flash"], finished.status) == ("ok", 0)
    assert (router.flashes, router.revision) == (1, "r2-new")
    (backup,) = folder.glob("router-backup-*.tar.gz")
    assert backup.stat().st_mode & 0o777 == 0o600
    with tarfile.open(backup) as archive:
        assert "etc/dropbear/authorized_keys" in archive.getnames()


@pytest.mark.slow
def test_a_server_out_of_reach_fails_only_what_needs_it(folder, hosts):
    write_testbed(folder, hosts, "server")
    hosts.server.run("kill $(cat /run/ssh.pid)")

    finished = Finished(start(folder, "--tunnels", "vxlan"))

    assert [check for check, outcome in finished.outcomes.items() if outcome == "failed"] == [
        "Probe of the server",
        "No tunnel, endpoint",
        "Tunnel vxlan, endpoint",
    ]
    assert (finished.outcomes["No tunnel, loopback"], finished.status) == ("ok", 1)


def test_a_router_out_of_reach_gives_a_table_without_its_address(folder):
    (folder / "testbed.yaml").write_text(DEAD_TESTBED.replace("127.0.0.1", "localhost", 1))

    finished = Finished(start(folder))

    assert finished.status == 1
    assert finished.outcomes == {
        "Probe of the router": "failed",
        "Probe of the server": "failed",
        "All others": "skipped",
    }
    assert "localhost" in finished.errors
    assert not re.search(r"localhost|127\.", finished.table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tunnels", "wiregard"], "There is no tunnel 'wiregard'"),
        (["--flash", "key"], "does not give its revision and target"),
        (["--image-revision", "r1"], "describe the image of --flash"),
    ],
)
def test_bad_input_is_refused_before_any_device_is_asked(folder, arguments, message):
    (folder / "testbed.yaml").write_text(DEAD_TESTBED)

    finished = Finished(start(folder, *arguments))

    assert finished.status != 0
    assert message in finished.errors
    assert finished.table == ""
