"""Real services for tests."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from workers.launcher import postgres, redis_server
from workers.launcher.sockets import socket_folder
from workers.launcher.supervisor import Supervisor


class Services:
    """A temporary home, and servers whose addresses are known before they are started."""

    def __init__(self):
        self._stack = ExitStack()
        self.home = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tunnelbench-test-")))
        self._sockets = self._stack.enter_context(socket_folder(self.home / "sockets"))
        self._supervisor = self._stack.enter_context(
            Supervisor(self.home, self.home / "processes.json", die_with_parent=True)
        )
        self.environment = {
            "TUNNELBENCH_HOME": str(self.home),
            "TUNNELBENCH_DATABASE_URL": postgres.url(self._sockets),
            "TUNNELBENCH_REDIS_URL": redis_server.url(self._sockets),
        }

    def start_redis(self):
        redis_server.start(self._supervisor, self._sockets)

    def start_postgres(self):
        postgres.start(self._supervisor, self.home / "postgres", self._sockets, durable=False)

    def close(self):
        self._stack.close()
