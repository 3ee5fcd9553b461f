"""The lab that the faults are thrown at: hosts, workers, and members who keep every testbed busy.

router-1 --+-- server-1        client-3 -- router-3 -- server-3        router-4 -- server-4
router-2 --+
"""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from django.db import connection
from django.db.models import F

from backend.common.installation.paths import FIXTURES
from backend.inventory.models import Device, Testbed
from backend.inventory.services.keys import lab_public_key
from backend.jobs.models import Job, Lease
from backend.jobs.services import queue_job
from tests.e2e.faults import judges, witness
from tests.support.celery import Celery
from tests.support.engine import short_plan
from tests.support.hosts import Host, Hosts, require_room_for_hosts
from tests.support.records import make_device, make_user
from tests.support.services import wait_for
from workers.ops.launcher.processes import Process, find_running

LINK_BPS = 5_000_000
LEASE_S = 5
TRIAL_S = 2
MEMBERS = 3
JOBS_WORKERS = ("jobs-1", "jobs-2")
# From a testbed's number to its server's.
_SERVERS = {1: 1, 2: 1, 3: 3, 4: 4}
_WITH_CLIENT = 3
_TUNNELS = (["openvpn"], ["openvpn"], ["vxlan"], ["none"], ["none", "openvpn"], ["vxlan", "openvpn"])


class Lab:
    def __init__(self, folder: Path, services, cleanup: ExitStack):
        require_room_for_hosts()
        self.folder, self.services = folder, services
        self.hosts: dict[str, Host] = {}
        self.queued: list[int] = []
        self.broken_leases: set[int] = set()
        """Those whose holder may have had to stop because of a fault."""
        self.trial_problems: list[str] = []
        self.is_database_up = True
        self._cleanup = cleanup
        self._digests = {}
        self._members = [make_user() for _ in range(MEMBERS)]
        self.testbeds = [self._wire(number) for number in _SERVERS]
        self.state_before = self.state()
        self.celery = cleanup.enter_context(Celery(TUNNELBENCH_LEASE_S=str(LEASE_S)))
        for name in (*JOBS_WORKERS, "upkeep", "beat"):
            self.start(name)

    def start(self, name: str, *arguments: str):
        with self.log_of(name).open("a") as log:
            self.celery.start_as(name, name.partition("-")[0], *arguments, log=log)

    def log_of(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def stop_workers(self):
        for process in self.celery.processes.values():
            process.send_signal(signal.SIGTERM)
        for name, process in list(self.celery.processes.items()):
            wait_for(lambda process=process: process.poll() is not None, f"{name} to stop")
            del self.celery.processes[name]

    def state(self) -> dict[str, list[str]]:
        return {name: host.state() for name, host in self.hosts.items()}

    def keep_busy(self, chance):
        busy = set(Job.objects.filter(ended_at=None).values_list("testbed", flat=True))
        for testbed in (each for each in self.testbeds if each.pk not in busy):
            plan = short_plan(
                tunnels=chance.choice(_TUNNELS),
                topology="forwarding" if testbed.client else "endpoint",
                traffic={"kind": "tcp", "direction": chance.choice(["upload", "download"])},
                repeats=2,
                duration_s=TRIAL_S,
            )
            self.queued.append(queue_job(testbed, plan, chance.choice(self._members)).pk)

    def watch_trials(self):
        with connection.cursor() as cursor:
            cursor.execute("SELECT result_id, number, md5(figures::text || raw_output) FROM results_trial")
            now = {f"{result}/{number}": digest for result, number, digest in cursor.fetchall()}
        self.trial_problems += judges.vanished_or_changed(self._digests, now)
        self._digests = now

    def is_at_rest(self) -> bool:
        return not (
            Job.objects.filter(ended_at=None).exists()
            or live_leases().exists()
            or Device.objects.exclude(state="ready").exists()
        )

    def has_a_running_job(self) -> bool:
        return self.is_database_up and live_leases().exclude(job=None).exists()

    def broken_runs(self, runs: set[str]) -> set[str]:
        """The middle of a run's name is the number of its last lease."""
        lapsed = Lease.objects.filter(released_at__gte=F("expires_at")).values_list("pk", flat=True)
        broken = self.broken_leases | set(lapsed)
        return {run for run in runs if int(run.split("-")[1]) in broken}

    def family(self, worker: str) -> list[Process]:
        """The main process, then its pool."""
        main = self.celery.processes[worker].pid
        assert self.celery.processes[worker].poll() is None, f"{worker} has ended by itself"
        return [Process(main), *filter(None, (find_running(each.pid) for each in Process(main).children()))]

    def jobs_in_hand(self, worker: str) -> dict[Process, list[int]]:
        """The pool's processes that are logged in to a job's devices, each with the leases on those."""
        if not self.is_database_up:
            return {}
        leases = dict(live_leases().exclude(job=None).values_list("device__address", "pk"))
        logged_in = [(address, pid) for address, pid in logins() if address in leases]
        held = {
            process: [leases[address] for address, pid in logged_in if pid == process.pid]
            for process in self.family(worker)
        }
        return {process: numbers for process, numbers in held.items() if numbers}

    def _wire(self, number: int):
        router, server = self._host(f"router-{number}"), self._host(f"server-{_SERVERS[number]}")
        wan, lan, port = f"198.18.{number}0", f"198.18.{number}1", f"wan{number}"
        Hosts.join(router, "eth1", f"{wan}.1", server, port, f"{wan}.2")
        for host, name in ((router, "eth1"), (server, port)):
            host.run(f"tc qdisc add dev {name} root tbf rate {LINK_BPS} burst 16000 latency 50ms")
        rules = (FIXTURES / "lab/router-fw4/etc/lab/fw4.nft").read_text()
        router.run(f"nft -f - <<'RULES'\n{rules}\nRULES")
        router.run(f"mount --bind {shutil.which('busybox')} $(readlink -f /bin/sh)")
        places = {"router": router, "server": server}
        addresses = {"router_wan_address": f"{wan}.1", "server_address": f"{wan}.2"}
        if number == _WITH_CLIENT:
            places["client"] = self._host(f"client-{number}")
            Hosts.join(router, "br-lan", f"{lan}.1", places["client"], "eth0", f"{lan}.2")
            router.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
            addresses |= {"router_lan_address": f"{lan}.1", "client_address": f"{lan}.2"}
        devices = {place: Device.objects.get(name=host.name) for place, host in places.items()}
        return Testbed.objects.create(name=f"bed-{number}", link_speed_bps=LINK_BPS, **devices, **addresses)

    def _host(self, name: str) -> Host:
        if name not in self.hosts:
            host = self.hosts[name] = Host(name, self.folder, self._cleanup)
            witness.install(host)
            host.authorise(lab_public_key())
            host.start_ssh("openssh" if name.startswith("server") else "dropbear")
            make_device(**host.login(), port=22)
        return self.hosts[name]


def live_leases():
    return Lease.objects.filter(released_at=None)


def logins() -> list[tuple[str, int]]:
    """The address and the process of each open SSH connection."""
    sockets = subprocess.check_output(["ss", "-Htnp", "state", "established", "dport = :22"], text=True)
    return [(address, int(pid)) for address, pid in re.findall(r"([\d.]+):22 .*pid=(\d+)", sockets)]


def running(host: Host, program: str) -> dict[int, float]:
    """The real program's processes that are at work for a run: each one's id inside the host, and its age."""
    found, real = {}, Path(shutil.which(program)).resolve()
    for process in Path(f"/proc/{host.pid}/root/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_probe = f"token={witness.NOBODY}".encode() in (process / "environ").read_bytes()
            if (process / "exe").readlink() == real and not is_probe:
                started_s = int((process / "stat").read_text().split()[21]) / os.sysconf("SC_CLK_TCK")
                found[int(process.name)] = time.clock_gettime(time.CLOCK_BOOTTIME) - started_s
    return found
