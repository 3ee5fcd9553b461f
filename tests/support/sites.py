"""Workers of any site, and testbeds light enough to run by the dozen."""

import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from django.conf import settings

from backend.common.installation import paths
from backend.inventory.models import Worker
from backend.inventory.services.keys import lab_public_key
from tests.support.hosts import Host
from tests.support.records import child_environment, make_device, make_lone_router
from tests.support.services import PATIENCE_S, wait_for
from workers.ops.launcher import roles

SERVE_JOBS = ["setpriv", "--pdeathsig", "KILL", "--", *roles.python_module("workers.cli", "serve", "jobs")]


def remote_home(folder):
    """Another machine's home, which has the encryption keys and nothing else."""
    (folder / "secrets").mkdir(parents=True)
    shutil.copy(paths.home() / "secrets/encryption-keys", folder / "secrets")
    return folder


def worker_environment(**variables):
    return child_environment(**{f"TUNNELBENCH_{name.upper()}": str(each) for name, each in variables.items()})


class SiteWorker:
    """The real `tunnelbench serve jobs`. Its arguments are TUNNELBENCH_ variables, in lower case."""

    def __init__(self, **variables):
        known = list(Worker.objects.values_list("pk", flat=True))
        self.process = subprocess.Popen(SERVE_JOBS, env=worker_environment(**variables), cwd="/")
        heard = Worker.objects.exclude(pk__in=known).exclude(heard_at=None)
        row = wait_for(lambda: self.process.poll() is not None or heard.first(), "a worker to listen")
        assert self.process.poll() is None, "the worker did not start"
        self.name = row.name

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def row(self):
        return Worker.objects.with_condition().get(name=self.name)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)


def with_pool(*main_processes):
    """Their pids, and those of their children."""
    pids = {each.pid for each in main_processes}
    return pids | {each.pid for each in psutil.process_iter(["ppid"]) if each.info["ppid"] in pids}


def light_host(name, folder, cleanup):
    if os.geteuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("SSH servers in namespaces need real root")
    host = Host(name, folder, cleanup)
    host.authorise(lab_public_key())
    host.start_ssh("dropbear")
    return host


class Pair:
    """router 198.18.2.1 -- 198.18.2.2 server, on a shaped link."""

    def __init__(self, name, folder, cleanup, rate_bps):
        self.name, self.rate_bps = name, rate_bps
        self.router = light_host(f"{name}-router", folder, cleanup)
        self.server = light_host(f"{name}-server", folder, cleanup)
        _ip(f"link add eth0 netns {self.router.pid} type veth peer name eth0 netns {self.server.pid}")
        for number, host in enumerate((self.router, self.server), 1):
            host.run(f"""
                ip address add 198.18.2.{number}/24 dev eth0
                ip link set eth0 gso_max_segs 1 up
                tc qdisc add dev eth0 root tbf rate {rate_bps} burst 16000 latency 100ms
            """)

    def hide_behind(self, jump):
        """Moves the management links' near ends into the jump host, so that nothing else has a route."""
        for host in (self.router, self.server):
            subnet = host.address.split(".")[2]
            _ip(f"link set manage{subnet} netns {jump.pid}")
            jump.run(f"ip address add 198.18.{subnet}.1/30 dev manage{subnet}; ip link set manage{subnet} up")

    def register(self, **device_fields):
        router, server = (
            make_device(**each.login(), port=22, **device_fields) for each in (self.router, self.server)
        )
        return make_lone_router(
            name=self.name,
            router=router,
            router_wan_address="198.18.2.1",
            server=server,
            server_address="198.18.2.2",
            link_speed_bps=self.rate_bps,
        )

    def sent_bytes(self):
        """By the router's own counter."""
        lines = Path(f"/proc/{self.router.pid}/net/dev").read_text().splitlines()
        return next(int(line.partition(":")[2].split()[8]) for line in lines if "eth0:" in line)


class RedisLink:
    """A way to Redis that can lose its open connections without a word, as a NAT does."""

    def __init__(self, listener):
        self.url = f"redis://127.0.0.1:{listener.getsockname()[1]}/0"
        self.is_refusing = False
        self._listener = listener
        self._sockets, self._forgotten = [], set()

    def forget_connections(self):
        self._forgotten.update(self._sockets)

    def serve(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self.is_refusing:
                    near.close()
                    continue
                far = socket.socket(socket.AF_UNIX)
                far.connect(settings.REDIS_URL.removeprefix("redis+socket://"))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._forgotten:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@contextmanager
def redis_link():
    link = RedisLink(socket.create_server(("127.0.0.1", 0)))
    threading.Thread(target=link.serve, daemon=True).start()
    try:
        yield link
    finally:
        link.close()


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)
