"""Whole jobs, through PostgreSQL, Redis and Celery, in turn with a plain shell script on the same shaped hosts."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from backend.inventory.services.keys import lab_public_key
from backend.jobs.analysis.export import job_report
from backend.jobs.services import queue_job
from tests.support.celery import Celery, register
from tests.support.engine import public_key, short_plan, ssh_key
from tests.support.hosts import running_hosts
from tests.support.services import wait_for

LINK_SPEED_BPS = 100_000_000
DURATION_S, WARMUP_S, REPEATS, JOBS = 10, 2, 2, 3
# Prints when iperf3's first packet reaches the server. The ping that tries the path comes earlier still.
FIRST_TCP_PACKET = """
import socket, time
listener = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x0800))
listener.bind(("eth0", 0x0800))
print("ready", flush=True)
while listener.recv(20)[9] != socket.IPPROTO_TCP:
    pass
print(time.time())
"""


def write_ssh_config(hosts, folder):
    (folder / "key").write_bytes(ssh_key().export_private_key())
    (folder / "key").chmod(0o600)
    (folder / "known").write_text("".join(f"{each.address} {each.host_key}\n" for each in hosts.all))
    config = [f"Host {each.name}\n HostName {each.address}" for each in hosts.all]
    config.append(f"Host *\n User root\n IdentityFile {folder}/key\n UserKnownHostsFile {folder}/known")
    (folder / "config").write_text("\n".join(config))
    return folder / "config"


def run_script(config, direction):
    script = Path(__file__).with_name("plain.sh")
    arguments = [str(each) for each in (config, DURATION_S, WARMUP_S, "-R" * (direction == "download"))]
    output = subprocess.run(["sh", script, *arguments], check=True, capture_output=True).stdout
    return json.loads(output)["end"]["sum_received"]["bits_per_second"]


def run_job(hosts, testbed):
    """Returns the results, and the seconds from queueing to the first packet and to the job's end."""
    watch = ["nsenter", f"--net=/proc/{hosts.server.pid}/ns/net", sys.executable, "-c", FIRST_TCP_PACKET]
    plan = short_plan(traffic="tcp", repeats=REPEATS, duration_s=DURATION_S, warmup_s=WARMUP_S)
    with subprocess.Popen(["timeout", "60", *watch], stdout=subprocess.PIPE, text=True) as watcher:
        watcher.stdout.readline()
        queued_at = time.time()
        job = queue_job(testbed, plan, None)
        first_packet_at = float(watcher.stdout.readline())
    wait_for(lambda: job.refresh_from_db() or not job.is_open, "the job", timeout_s=300)
    assert job.state == "finished", job.message
    return job_report(job).results, first_packet_at - queued_at, job.ended_at.timestamp() - queued_at


@pytest.mark.timeout(1200)
def test_against_a_script(transactional_db, tmp_path, show):
    with running_hosts(tmp_path, lab_public_key(), LINK_SPEED_BPS) as hosts, Celery() as celery:
        for host in hosts.all:
            host.authorise(public_key())
        hosts.client.run("ip route add 198.18.2.0/24 via 198.18.1.1")
        config, testbed = write_ssh_config(hosts, tmp_path), register(hosts)
        celery.start("jobs", "upkeep", "beat")
        ours, theirs = {"upload": [], "download": []}, {"upload": [], "download": []}
        traffic_s = 2 * REPEATS * (DURATION_S + WARMUP_S)
        for number in range(1, JOBS + 1):
            for direction in [*theirs] * REPEATS:
                theirs[direction].append(run_script(config, direction))
            results, first_packet_s, job_s = run_job(hosts, testbed)
            for result in results:
                ours[result.direction] += [trial.throughput_bps for trial in result.trials]
            show(
                f"job {number}: first packet after {first_packet_s:.2f} s (aim: under 2); {job_s:.1f} s for "
                f"{traffic_s} s of traffic, {job_s / traffic_s:.3f} times (aim: at most 1.10)"
            )

    for direction in ours:
        own, plain = (statistics.fmean(each[direction]) for each in (ours, theirs))
        show(
            f"{direction}: {own / 1e6:.2f} against the script's {plain / 1e6:.2f} Mbit/s, "
            f"{100 * (own / plain - 1):+.2f}% (aim: within 1); "
            f"the arithmetic gives {LINK_SPEED_BPS * 1448 / 1514e6:.2f}"
        )
