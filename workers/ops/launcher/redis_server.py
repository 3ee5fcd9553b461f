"""A private Redis server that listens on a Unix socket only. It saves nothing: PostgreSQL holds the truth."""

from pathlib import Path

import redis

from backend.common.installation.variables import redis_py_url
from workers.ops.launcher.processes import Tier
from workers.ops.launcher.supervisor import Program, Supervisor


def url(sockets: Path) -> str:
    return f"redis+socket://{_socket(sockets)}"


def start(supervisor: Supervisor, sockets: Path) -> None:
    socket = _socket(sockets)
    socket.parent.mkdir(mode=0o700, exist_ok=True)
    settings = {
        "port": "0",
        "unixsocket": str(socket),
        "unixsocketperm": "700",
        "dir": str(socket.parent),
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    options = [word for name, value in settings.items() for word in (f"--{name}", value)]
    supervisor.start(Program("redis", ["redis-server", *options], tier=Tier.STORAGE))
    supervisor.wait_until_ready("redis", lambda: answers(url(sockets)), timeout_s=60)


def _socket(sockets: Path) -> Path:
    return sockets / "redis" / "socket"


def ping(redis_url: str) -> None:
    with redis.Redis.from_url(redis_py_url(redis_url), socket_timeout=5, socket_connect_timeout=5) as client:
        client.ping()


def answers(redis_url: str) -> bool:
    try:
        ping(redis_url)
    except (redis.RedisError, ValueError):
        return False
    return True
