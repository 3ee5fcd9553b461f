"""The command line of each of the site's processes. `up` and the Compose file both start them from here."""

import os
import sys

from backend.bench.errors import UserError
from backend.common.installation import paths, variables
from backend.common.installation.variables import jobs_queue

DATABASE_URL = "TUNNELBENCH_DATABASE_URL"
REDIS_URL = "TUNNELBENCH_REDIS_URL"
# A process keeps a job's crash from the others, but costs some 40 MB.
MOST_PROCESSES = 16
ROLES = ("web", "jobs", "upkeep", "beat", "lab")
# Its banner is no log line.
CELERY = ["celery", "--quiet", "--app", "workers.tasks.worker:app"]


def python_module(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", *arguments]


def environment() -> dict[str, str]:
    """Children start in another directory, so every path is absolute."""
    return {
        "DJANGO_SETTINGS_MODULE": "backend.config.settings",
        "PYTHONPATH": str(paths.ROOT),
        "PYTHONUNBUFFERED": "1",
        "TUNNELBENCH_CACHE": str(paths.cache()),
        "TUNNELBENCH_HOME": str(paths.home()),
    }


def require_storage_urls() -> None:
    if unset := [name for name in (DATABASE_URL, REDIS_URL) if not os.environ.get(name)]:
        raise UserError(f"Set {' and '.join(unset)}, or use `tunnelbench up`, which starts private servers.")


def mail_notice() -> str | None:
    if variables.chosen().EMAIL_URL:
        return None
    return f"Mail goes to files in {paths.mail_folder()}. Set TUNNELBENCH_EMAIL_URL to send it."


def command(role: str, *, bind: str, lab_address: str = "127.0.0.1") -> list[str]:
    chosen = variables.chosen()
    commands = {
        "web": _web(bind, chosen.WEB_PROCESSES),
        "jobs": _worker(jobs_queue(chosen.LAB_SITE), slots=chosen.WORKER_SLOTS, log_level="INFO"),
        # At INFO these two would log every sweep, which is megabytes a day.
        "upkeep": _worker("upkeep", slots=6, log_level="WARNING"),
        "beat": [*CELERY, "beat", "--loglevel=WARNING", f"--schedule={paths.home() / 'beat-schedule'}"],
        "lab": ["workers.virtual_lab.service", f"--address={lab_address}"],
    }
    return python_module(*commands[role])


def _web(bind: str, processes: int) -> list[str]:
    return [
        "gunicorn",
        f"--bind={bind}",
        f"--workers={processes}",
        "--worker-class=backend.web.worker.Worker",
        "--asgi-lifespan=off",
        "--asgi-disconnect-grace-period=0",
        # Each may have 8 kB, which a stalled connection keeps in memory.
        "--limit-request-fields=50",
        # Or no worker could start while the disk is full.
        *(["--worker-tmp-dir=/dev/shm"] if os.access("/dev/shm", os.W_OK) else []),
        "--preload",
        "--graceful-timeout=5",
        "--no-control-socket",  # its default path is shared by all of a user's installations
        "backend.config.wsgi:application",
    ]


def _worker(queue: str, *, slots: int, log_level: str) -> list[str]:
    return [
        *CELERY,
        "worker",
        f"--queues={queue}",
        f"--hostname={queue}@%h",
        f"--concurrency={slots}",
        f"--pool={'prefork' if slots <= MOST_PROCESSES else 'threads'}",
        f"--loglevel={log_level}",
        # Workers need nothing from each other, and this chatter can leave one deaf after Redis restarts.
        "--without-gossip",
        "--without-heartbeat",
        "--without-mingle",
    ]
