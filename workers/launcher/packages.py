"""The system packages that each command needs. Standard library only: it runs before .venv exists."""

import shutil
from pathlib import Path


def postgres_folders() -> list[Path]:
    """Where PostgreSQL's server programs are. Debian keeps them off the PATH, one folder for each version."""
    servers = set(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if on_path := shutil.which("postgres"):
        servers.add(Path(on_path).resolve())
    return sorted(server.parent for server in servers)
