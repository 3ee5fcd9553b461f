"""What a lab keeps between starts, so that stored devices and pinned host keys stay right."""

import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import asyncssh

from workers.virtual_lab.wiring import SSH_ADDRESS


def write_private(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    draft.replace(path)


def keep_host_key(path: Path) -> asyncssh.SSHKey:
    with suppress(FileNotFoundError, asyncssh.KeyImportError):
        return asyncssh.read_private_key(path)
    key = asyncssh.generate_private_key("ssh-ed25519")
    write_private(path, key.export_private_key())
    return key


def keep_port(path: Path, promised: Collection[int] = ()) -> int:
    """The port of the last start if it is free and not `promised` to another guest, or else a new one."""
    try:
        port = _bind(int(path.read_text()))
    except (OSError, ValueError, OverflowError):
        port = _bind(0)
    while port in promised:
        port = _bind(0)
    write_private(path, f"{port}\n".encode())
    return port


def _bind(port: int) -> int:
    # This sets SO_REUSEADDR as QEMU does, so the last start's closed connections do not count as use.
    with socket.create_server((SSH_ADDRESS, port)) as listener:
        return int(listener.getsockname()[1])
