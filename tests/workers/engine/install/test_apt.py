"""The real apt-get and dpkg, on a server whose /usr, /var and /etc are overlays."""

import subprocess

import pytest

from backend.bench.errors import UserError
from tests.support.engine import Recorder, ssh_key
from tests.support.hosts import overlay
from workers.engine.install import install_packages
from workers.engine.lease import Holder

pytestmark = pytest.mark.slow

POLICY = "/usr/sbin/policy-rc.d"
SERVICE = {
    "usr/lib/systemd/system/lab-vpn.service": "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n",
    "etc/init.d/lab-vpn": """#!/bin/sh
### BEGIN INIT INFO
# Provides: lab-vpn
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
[ "$1" != start ] || touch /run/lab-vpn.started
""",
    # With no init running, invoke-rc.d needs to be told the runlevel.
    "DEBIAN/postinst": """#!/bin/sh -e
deb-systemd-helper enable lab-vpn.service
update-rc.d lab-vpn defaults
RUNLEVEL=2 invoke-rc.d lab-vpn start
""",
}
LINKS = "find /etc/systemd/system /etc/rc?.d -name 'S*lab-vpn' -o -name lab-vpn.service"


class Server:
    def __init__(self, hosts):
        self.host, self.access = hosts.server, hosts.testbed.server
        self.repository = self.host.folder / "repository"
        self.repository.mkdir()
        overlay(self.host, "/usr", "400m")
        overlay(self.host, "/var", "400m")
        self.host.run(f"""
            rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/* /etc/apt/preferences.d/* /var/lib/apt/lists/*
            rm -rf /var/lib/dpkg/triggers/* /var/lib/dpkg/statoverride /var/lib/dpkg/info {POLICY}
            mkdir /var/lib/dpkg/info
            : >/var/lib/dpkg/status
            echo 'deb [trusted=yes] file:/run/host/repository ./' >/etc/apt/sources.list
            echo 'APT::Sandbox::User "root";' >/etc/apt/apt.conf.d/sandbox
            printf '#!/bin/sh\\necho N 2\\n' >/usr/local/sbin/runlevel
            install /usr/local/sbin/runlevel /usr/sbin/runlevel
        """)

    def offer(self, name, *, version="1", files=None, fields=None):
        tree = self.host.folder / f"{name}-{version}"
        control = {"Package": name, "Version": version, "Architecture": "all", "Installed-Size": 10}
        control |= {"Maintainer": "Nobody <nobody@example.invalid>", "Description": "test"} | (fields or {})
        text = "".join(f"{key}: {value}\n" for key, value in control.items())
        for path, content in {"DEBIAN/control": text, **(files or {})}.items():
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_text(content)
            (tree / path).chmod(0o755 if content.startswith("#!") else 0o644)
        subprocess.run(["dpkg-deb", "--build", tree, self.repository], check=True, capture_output=True)
        index = subprocess.run(
            ["dpkg-scanpackages", "."], cwd=self.repository, check=True, capture_output=True
        )
        (self.repository / "Packages").write_bytes(index.stdout)

    async def install(self, *packages, feeds=()):
        await install_packages(
            self.access, ssh_key(), Recorder(), Holder(), packages=list(packages), relay_feeds=list(feeds)
        )

    def installed(self) -> list[str]:
        return self.host.run("dpkg-query --show --showformat '${Package}=${Version} '").split()


@pytest.fixture
def server(hosts):
    server = Server(hosts)
    server.offer("lab-library")
    server.offer("lab-extra")
    server.offer("openvpn", files=SERVICE, fields={"Depends": "lab-library", "Recommends": "lab-extra"})
    return server


def test_by_hand_the_package_starts_and_enables_its_service(server):
    server.host.run("apt-get update && apt-get install -y openvpn </dev/null")
    assert "lab-vpn.started" in server.host.run("ls /run")
    assert "multi-user.target.wants" in server.host.run(LINKS)


@pytest.mark.parametrize("own_policy", ["", "#!/bin/sh\nexit 0\n"])
async def test_a_new_service_is_neither_started_nor_enabled(server, own_policy):
    if own_policy:
        server.host.run(f"printf '{own_policy}' >{POLICY}; chmod +x {POLICY}")
    await server.install("openvpn")
    assert server.installed() == ["lab-library=1", "openvpn=1"]
    assert "lab-vpn.started" not in server.host.run("ls /run")
    assert server.host.run(LINKS) == ""
    assert server.host.run(f"cat {POLICY}* /run/systemd/system-preset/* 2>/dev/null || true") == own_policy


async def test_a_failed_install_takes_its_policy_away(server):
    server.offer("iperf3", files={"DEBIAN/postinst": "#!/bin/sh\nexit 1\n"})
    with pytest.raises(UserError, match=r"The install on server failed"):
        await server.install("iperf3")
    assert server.host.run(f"ls {POLICY}* 2>/dev/null || true") == ""
    with pytest.raises(UserError, match="left iperf3 unfinished"):
        await server.install("openvpn")


async def test_a_download_that_fails_is_known_to_have_installed_nothing(server):
    (server.repository / "lab-library_1_all.deb").unlink()
    with pytest.raises(UserError, match=r"nothing was installed: E: Failed to fetch \S+lab-library"):
        await server.install("openvpn")
    assert server.installed() == []


async def test_nothing_is_upgraded(server):
    await server.install("openvpn")
    server.offer("openvpn", version="2")
    await server.install("openvpn")
    server.offer("lab-library", version="2")
    server.offer("iperf3", fields={"Depends": "lab-library (>= 2)"})
    with pytest.raises(UserError, match="upgrading lab-library"):
        await server.install("iperf3")
    assert server.installed() == ["lab-library=1", "openvpn=1"]


async def test_what_does_not_fit_is_refused(server):
    server.offer("iperf3", fields={"Installed-Size": 350 * 1024})
    with pytest.raises(UserError, match=r"too little disk space.*about 350 MiB is needed for iperf3"):
        await server.install("iperf3")
    assert server.installed() == []


async def test_a_package_that_no_source_has_is_named(server):
    with pytest.raises(UserError, match="do not have iperf3"):
        await server.install("iperf3")


async def test_a_server_needs_its_own_access_to_its_mirror(server):
    with pytest.raises(UserError, match="needs its own access to its mirror"):
        await server.install("openvpn", feeds=["http://127.0.0.1:9/debian"])
    (server.repository / "Packages").unlink()
    with pytest.raises(UserError, match=r"`apt-get update` failed.*own access to its mirror"):
        await server.install("openvpn")
