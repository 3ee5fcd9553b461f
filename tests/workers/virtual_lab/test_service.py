import os
import subprocess

from backend.inventory.models import VirtualLabStatus
from tests.support.records import child_environment
from tests.support.services import PATIENCE_S
from workers.ops.launcher import roles


def test_a_lab_that_cannot_start_says_why_and_exits_to_be_started_again(transactional_db):
    environment = child_environment(TUNNELBENCH_CACHE=f"{os.devnull}/cache")
    command = roles.python_module("workers.virtual_lab.service")
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S)
    status = VirtualLabStatus.objects.get()
    assert (ended.returncode, status.state) == (1, "failed")
    assert ended.stdout.splitlines() == ["Looking for the image", " ".join(status.message.split())]
    assert "Traceback" not in ended.stderr
