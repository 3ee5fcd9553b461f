"""The real Celery processes, on the test run's database."""

import itertools
import signal
import subprocess

from backend.common.installation import paths
from backend.jobs.scheduler.sweep import sweep
from tests.support.records import child_environment, make_device, make_testbed
from tests.support.services import PATIENCE_S, wait_for
from workers.ops.launcher import roles


class Celery:
    def __init__(self, **settings):
        self._environment = child_environment(**settings)
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for role in list(self.processes):
            self.stop(role)

    def start(self, *names):
        for role in names:
            self.start_as(role, role)

    def start_as(self, name, role, *arguments, log=None):
        """For several processes of one role."""
        command = ["setpriv", "--pdeathsig", "KILL", "--", *roles.command(role, bind=""), *arguments]
        self.processes[name] = subprocess.Popen(
            command, env=self._environment, cwd=paths.home(), stdout=log, stderr=log
        )

    def stop(self, role, number=signal.SIGTERM):
        """Signals the main process alone, and returns its exit status."""
        process = self.processes.pop(role)
        process.send_signal(number)
        return process.wait(PATIENCE_S)


def swept_until(condition, what):
    """Sweeps from this process, which spares a test the start of beat and the upkeep worker."""

    def sweep_and_look():
        if next(looks) % 5 == 0:
            sweep()
        return condition()

    looks = itertools.count()
    wait_for(sweep_and_look, what)


def register(hosts):
    """Enters namespace hosts in the inventory, and returns their testbed."""
    fields = {"name", "address", "port", "user", "host_key"}
    places = hosts.testbed.places
    return make_testbed(
        **{place: make_device(**each.model_dump(include=fields)) for place, each in places.items()}
    )
