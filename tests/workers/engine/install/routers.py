"""Turns the router of tests/support/hosts.py into an OpenWrt with a package manager and 4 MiB of flash."""

import shutil

from backend.common.installation.paths import FIXTURES
from tests.support.engine import Recorder, ssh_key
from tests.support.hosts import overlay
from workers.engine.install import install_packages
from workers.engine.lease import Holder


class Router:
    def __init__(self, hosts, manager: str, feed):
        self.host, self.access, self.manager, self.feed = hosts.router, hosts.testbed.router, manager, feed
        self.observer = Recorder()
        for layer in ("router", "router-apk"):
            shutil.copytree(FIXTURES / "lab" / layer, self.host.folder / layer)
        overlay(self.host, "/usr", "4m")
        overlay(self.host, "/var", "4m")
        files = {
            "opkg": "cp router/bin/opkg /usr/bin; cp -r router/etc/opkg* /etc; cp -r router/usr/lib /usr",
            "apk": "cp -r router-apk/usr router-apk/etc /",
        }
        self.host.run(f"""
            mount --bind {shutil.which("busybox")} $(readlink -f /bin/sh)
            cd /run/host
            cp -r router/etc/lab router/etc/openwrt_release /etc
            {files[manager]}
            chmod +x /usr/bin/{manager}
        """)
        self.feeds = []
        self.add_feed(feed.address, replace=True)

    def add_feed(self, folder: str, *, replace: bool = False):
        if self.manager == "opkg":
            address, file = folder, "/etc/opkg/distfeeds.conf"
            line = f"src/gz feed{len(self.feeds)} {address}"
        else:
            line = address = f"{folder}/packages.adb"
            file = "/etc/apk/repositories.d/distfeeds.list"
        self.host.run(f"echo {line} {'>' if replace else '>>'}{file}")
        self.feeds.append(address)

    def serve_feed_itself(self):
        """A copy of the feed as it is now, at its address on the router's own loopback."""
        (self.host.folder / "www/base").mkdir(parents=True)
        for path, content in self.feed.files.items():
            (self.host.folder / f"www{path}").write_bytes(content)
        self.host.run(f"busybox httpd -p 127.0.0.1:{self.feed.server_port} -h /run/host/www >/dev/null 2>&1")

    async def install(self, *packages, feeds=None, holder=None):
        await install_packages(
            self.access,
            ssh_key(),
            self.observer,
            holder or Holder(),
            packages=list(packages),
            relay_feeds=self.feeds if feeds is None else feeds,
        )

    def installed(self) -> set[str]:
        return set(self.host.run("ls /usr/share | sed -n 's/^lab-//p'").split())

    def has(self, path: str) -> bool:
        return self.host.run(f"[ -e {path} ] || [ -L {path} ] && echo yes; true") == "yes\n"

    def written(self) -> str:
        """Every file that differs from this machine's own, outside /tmp."""
        return self.host.run("find /run/etc /run/layers/*/upper -type f -exec md5sum {} + | sort")
