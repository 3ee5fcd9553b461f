"""The archive format of an initrd. The kernel unpacks several, laid end to end, as one."""

import subprocess
from pathlib import Path

from workers.virtual_lab.host import program


def pack(folder: Path) -> bytes:
    names = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
    command = [program("cpio"), "--create", "--format=newc", "--owner=+0:+0", "--quiet"]
    return subprocess.run(
        command, input=names.encode(), cwd=folder, stdout=subprocess.PIPE, check=True, timeout=60
    ).stdout
