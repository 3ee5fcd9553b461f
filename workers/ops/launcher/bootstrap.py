"""Brings the checkout's .venv up to its lock file, then runs the command line in it.

./run starts this file before any dependency is installed, so it imports only the standard library.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def ensure_environment(venv: Path, lock: Path) -> None:
    # Written last, so its absence also marks a build that was cut short.
    stamp = venv / f"{lock.name}.installed"
    # A new minor version of Python looks for its packages in another folder.
    wanted = f"{hashlib.sha256(lock.read_bytes()).hexdigest()} {sys.implementation.cache_tag}\n"
    python = venv / "bin" / "python"
    with (lock.parent / "pyproject.toml").open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing the Python packages of {lock.name} into {venv}", file=sys.stderr)
        pip = [str(python), "-m", "pip", "--disable-pip-version-check", "--quiet"]
        if not python.exists() or subprocess.run([*pip, "--version"], capture_output=True).returncode != 0:
            # Resolved, because this interpreter may be a link inside the folder that is about to be cleared.
            base_python = Path(sys.executable).resolve()
            subprocess.run([base_python, "-m", "venv", "--clear", venv], stdout=sys.stderr, check=True)
        stamp.unlink(missing_ok=True)
        _forget_half_installed(venv)
        subprocess.run([*pip, "install", "--require-hashes", "-r", lock], stdout=sys.stderr, check=True)
        stamp.write_text(wanted)


def _forget_half_installed(venv: Path) -> None:
    """pip trusts a package's metadata folder even when it was interrupted while unpacking that package."""
    for metadata in venv.glob("lib/*/site-packages/*.dist-info"):
        if not (metadata / "INSTALLER").exists():
            shutil.rmtree(metadata)


def main(arguments: list[str]) -> None:
    venv = ROOT / ".venv"
    lock = ROOT / ("requirements-dev.lock" if arguments[:1] == ["test"] else "requirements.lock")
    try:
        ensure_environment(venv, lock)
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"Could not build {venv}: {error}\n"
            "Check the network, the free space and that the checkout is writable, then start again."
        )
    python = str(venv / "bin" / "python")
    # -P keeps a `workers` folder in the current directory from hiding ours.
    command = [python, "-P", "-m", "workers.cli", *arguments]
    os.execve(python, command, {**os.environ, "PYTHONPATH": str(ROOT)})


if __name__ == "__main__":
    main(sys.argv[1:])
