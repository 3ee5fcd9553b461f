"""Starting, stopping and failing, with real guests."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from backend.bench.devices.testbeds import Testbed as Wiring
from backend.bench.errors import UserError
from backend.common.installation import paths
from tests.support.lab import lab_image, output, running_lab
from workers.virtual_lab import guest_files, qemu

pytestmark = pytest.mark.lab

OWNER = """
import sys
from pathlib import Path
from tests.support.lab import running_lab

with running_lab(Path(sys.argv[1])) as (lab, key):
    print(lab.testbed.model_dump_json(), flush=True)
    sys.stdin.read()
"""


def guests_in(state_dir):
    pids = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if f"-initrd\0{state_dir}/".encode() in path.read_bytes():
                pids.append(int(path.parent.name))
    return pids


async def test_guests_die_with_a_killed_owner_and_come_back_the_same(tmp_path):
    first = kill_owner_and_await_its_guests(tmp_path)

    with ExitStack() as stack:
        # The thread that starts the lab ends here, and must not take the guests with it.
        with ThreadPoolExecutor() as pool:
            lab, key = pool.submit(stack.enter_context, running_lab(tmp_path)).result()
        assert lab.testbed == first
        assert await output(first.router, key, "echo reached") == "reached"
        assert lab.alive()

        os.kill(guests_in(tmp_path)[0], signal.SIGKILL)
        await_death(lab)
    assert guests_in(tmp_path) == []


def kill_owner_and_await_its_guests(state_dir):
    command = [sys.executable, "-c", OWNER, str(state_dir)]
    with subprocess.Popen(command, cwd=paths.ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        testbed = Wiring.model_validate_json(owner.stdout.readline())
        guests = [os.pidfd_open(pid) for pid in guests_in(state_dir)]
        owner.kill()
    assert len(guests) == 2
    for guest in guests:
        await_exit(guest)
    return testbed


def await_death(lab):
    deadline = time.monotonic() + 60
    while lab.alive():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def await_exit(pidfd):
    ended, _, _ = select.select([pidfd], [], [], 60)
    os.close(pidfd)
    assert ended


def test_the_kvm_probe_recognises_a_guest_that_runs(monkeypatch):
    emulated = qemu.base_command
    monkeypatch.setattr(qemu, "base_command", lambda kvm: emulated(kvm=False))
    monkeypatch.setattr(qemu, "_PROBE_DEADLINE_S", 180)
    assert qemu._boots_with_kvm(lab_image())


def test_a_failed_boot_shows_the_console_and_stops_both_guests(tmp_path, monkeypatch):
    fixtures = Path(shutil.copytree(paths.FIXTURES / "lab", tmp_path / "fixtures"))
    (fixtures / "router-fw4/etc/lab/fw4.nft").write_text("misspelt ruleset\n")
    monkeypatch.setattr(guest_files, "_FIXTURES", fixtures)
    with (
        pytest.raises(UserError, match=r"(?s)virtual-router failed to boot.*misspelt ruleset"),
        running_lab(tmp_path / "state"),
    ):
        pass
    assert guests_in(tmp_path) == []
